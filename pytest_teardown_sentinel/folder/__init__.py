"""The report folder on disk: opening an attempt in it, listing and pruning them, and report.json.

This package only stores. `model.layout` says where each file is, and `finish` what goes into it.
"""
