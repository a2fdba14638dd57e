"""What happened in a run, recorded so that it survives any death.

Typed `events` go in through the `writer`. The `reader` folds them into the `facts` that come out.
"""
