"""Turns an attempt that has ended into a report, and publishes that.

This is where the features meet, and none of them calls another. `close.close_attempt` takes these
steps in order:

1. `attempts.own_report` analyses the journals, applies the quarantine, and adds marker advice.
2. `nested` takes over the findings of any pytest that a failed test had started.
3. `attempts.with_earlier_attempts` combines a retry with the attempts before it.
4. `precedents` asks the history whether each failure is new.
5. `publish` writes the files, and `announce` speaks on the CI system's page.

`latest` does the same later, on request, for an attempt that was killed before it came this far.
No test waits for this package: it is loaded while they run, or after them.
"""
