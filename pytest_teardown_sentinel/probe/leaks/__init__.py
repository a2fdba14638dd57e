"""Finds what outlives the test or fixture that started it.

An *owner* is a test, a fixture, the import of a test file, or the session. It has its *turn* while
its code runs, and a *boundary* is a moment at which the turn changes. A *survivor* is anything that
is still alive at the first boundary after its start. Three parts work together:

- Each `detector` notices one kind of thing as it starts, and notes on whose behalf.
- The `watcher` follows pytest's hooks, and tells the others of each boundary.
- The `tracker` journals the survivors, and later puts them to `model.leak_rules`.

Say that test_a starts a thread and does not stop it:

1. Our wrapper of `Thread.start` hands the tracker a `PythonThread`, whose owner is test_a.
2. When test_a is over the thread is still alive, so the journal gets a `Survivor`. Should the
   process crash from here on, the analysis knows who started that thread.
3. At the first boundary after its grace period, or at the end of the session, it is alive still.
   The journal gets a `Judgement`, which makes it a leak. Had it ended, that would be a `Gone`.

All of this runs among the user's tests, which may mock anything. So it reaches the system through
`system.real`, works inside `Context.shield`, and does little for a test that starts nothing.
"""
