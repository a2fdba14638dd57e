"""Works out what happened in one attempt, from the facts in its journals.

`assemble.analyse` is the way in. It takes an attempt's `Facts` and returns an `AttemptResult`. It
reads no file and changes none of its input, so it gives the same answer on any machine. Whether
the run is green is decided afterwards, by the package `verdict`.

The steps, which `findings` and `assemble` call in this order:

1. `exits` explains how each process ended: a crash, a hang, a signal or an early exit.
2. `errors` reports the fixtures and hooks that raised.
3. `cases` gives each test one outcome. A test fails if its process died under it.
4. `state_leaks`, `children`, `gates` and `leak_findings` add the findings that end no process.
5. `assemble` sorts the findings, and adds the exit status and the notes.

The steps share `progress` (how far a process had come), `threads` (its stacks) and `blame` (whom
to name, and how firmly). Two modules are called later, on the result: `usage` looks for a suspect
in the tests' source, and `commands` adds the command to run next.

For example, `test_a` starts a thread that never ends, and all tests pass. The journals then hold::

    Survivor    the thread, with the test and the line that started it
    Judgement   it outlived that test, and no rule calls it harmless
    Done        pytest returned 0
    Phase       "thread-join"
    Hang        the supervisor ended the process after 60 s

Step 1 sees a hang while Python was joining threads, finds the thread among those still alive, and
makes a "hang" with the mechanism "unjoined-thread" and `test_a` as its observed culprit. Step 3
leaves every test passed, since none was running. Step 4 adds a "thread-leak" warning for the line.
Step 5 puts the hang first and sets the status to 70, since pytest's own 0 would hide it.
"""
