"""The plain data that crosses from one package to another, and its stored forms.

A `Plan` goes into a run, and a `Report` of `Finding`s comes out. Nothing here has an effect.
"""
