"""Inside the tested process. pytest's hooks go in, and journal events come out.

Only this package and `plugin` know pytest. Nothing here may change a result, or load what the run
does not need.
"""
