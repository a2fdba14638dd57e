"""Where things are in the report folder, and the versions of what is stored there.

sentinel-reports/
    report.json, summary.md, report.html, sentinel.xml    the latest run
    runs/ID/                                              one attempt
        run.json, main.jsonl, supervisor.jsonl            what it was given, and its journals
        report.json                                       its run, up to this attempt
        report.html                                       the page, unless that run has passed
"""

REPORT_VERSION = 1
JOURNAL_VERSION = 1

# In the rootdir.
DEFAULT_FOLDER = "sentinel-reports"
QUARANTINE = "sentinel-quarantine.toml"

# At the top of the report folder.
RUNS = "runs"
REPORT = "report.json"
SUMMARY = "summary.md"
PAGE = "report.html"
SIDECAR = "sentinel.xml"
BISECT = "bisect.json"
MARKERS = "markers.md"
PATCH = "markers.patch"
FIX = "fix.patch"
MERGED = "merged.xml"
#: The report folder of the commands that we print, so that they leave this one alone.
AGAIN = "again"
#: The files that describe the latest run. The next one deletes them, or marks them `incomplete`.
DESCRIBE_LATEST = (REPORT, SUMMARY, PAGE, SIDECAR, MARKERS, PATCH, MERGED)

# Inside runs/ID/.
RUN_INFO = "run.json"
#: Snapshots of the project's files: after an attempt that failed, and before the first of `run`.
SOURCE = "source.json"
SOURCE_AT_START = "source-at-start.json"
#: What `run` gives the attempt after this one to do, and the list of its tests.
NEXT_ASSIGNMENT = "next-attempt.json"
NEXT_TESTS = "next-attempt.txt"
#: The report folder of the pytests that tests start.
NESTED = "nested"

# Each process has files there too. Their names are one of these, or a worker's, and a suffix.
MAIN = "main"
SUPERVISOR = "supervisor"
#: Forked children of the tested process share this journal.
FORKS = "forks"
JOURNAL = ".jsonl"
#: Where faulthandler writes the process's Python stacks.
DUMP = ".dump"
#: Where the supervisor answers a process that has stopped to wait for it.
ANSWERS = ".answers"
#: While it exists, a hung process that is asked what it waits for also interrupts its test.
UNWIND = ".unwind"
#: A FIFO, which exists only until the supervisor has opened it. See `journal.trap`.
TRAP = ".trap"

#: Set in every watched process, to its pid. It tells nested runs apart and marks descendants.
WATCHED_VARIABLE = "TEARDOWN_SENTINEL_WATCHED"
#: The folder of the attempt whose test is starting this pytest.
OUTER_VARIABLE = "TEARDOWN_SENTINEL_OUTER"
#: Tells a pytest that its parent is its supervisor, and which attempt that has opened.
HANDOVER_VARIABLE = "TEARDOWN_SENTINEL_HANDOVER"
