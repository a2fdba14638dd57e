"""The record of what happened in a run, kept so that it survives the death of any process.

Each process appends typed `events` to a file of its own through the `writer`, one line of JSON
each. The `reader` folds those lines into `facts`, while the files grow or afterwards. A test that
crashes the interpreter leaves this at the end of main.jsonl:

    {"e":"test","id":"test_a.py::test_b"}
    {"e":"call"}

No result follows, so the facts say that test_b was in its call phase when the process ended.

The journal is passive. Where the supervisor must act at once, the tested process gets its attention
through the `doorbell`, or through the `trap` if it is crashing.
"""
