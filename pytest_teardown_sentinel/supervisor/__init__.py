"""Watches pytest from another process, to record how it crashes, hangs or exits.

A process cannot report its own death. So `launch` splits it in two as the plugin loads: the child
carries on as pytest, and the parent becomes its supervisor. A program that calls `pytest.main()`,
which we call a host, must keep its pid. It gets a supervisor that runs beside it instead.

Inside pytest, the `probe` package writes what happens to a journal, one for each process. To make
us read that at once it "rings", which is a signal (see `journal.doorbell`).

The supervisor has one thread. Its `loop` takes one happening after another from the operating
system's `backend`: news in a journal, a tick of the clock, a signal, a fault or an exit. Each
tested process (pytest itself, and every xdist worker) is a `watched.WatchedProcess`, and the
`watchdog` ends those that run out of time. What the supervisor sees goes into a `journal` of its
own. When pytest has ended, its `reporter` writes the report, and it exits.

The tested process and the helper programs import parts of this package, so this file imports none.
"""
