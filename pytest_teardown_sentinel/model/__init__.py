"""The plain data that crosses from one package to another, and the rules that need nothing else.

Start with `report`, which every output is made from, and `attempt`, which describes one start of
pytest. This package imports no other package of ours, and reads and writes no file.
"""
