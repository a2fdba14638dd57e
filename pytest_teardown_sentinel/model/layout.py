"""Where things are in the report folder, and the versions of what is stored there."""

REPORT_VERSION = 1
JOURNAL_VERSION = 1

DEFAULT_FOLDER = "sentinel-reports"
QUARANTINE = "sentinel-quarantine.toml"
RUNS = "runs"
REPORT = "report.json"
SUMMARY = "summary.md"
PAGE = "report.html"
SIDECAR = "sentinel.xml"
BISECT = "bisect.json"
MARKERS = "markers.md"
PATCH = "markers.patch"
MERGED = "merged.xml"
#: The report folder of the commands that we print, so that they leave this one alone.
AGAIN = "again"
DESCRIBE_LATEST = (REPORT, SUMMARY, PAGE, SIDECAR, MARKERS, PATCH, MERGED)

# Inside runs/ID/. Each process has NAME + JOURNAL.
RUN_INFO = "run.json"
JOURNAL = ".jsonl"
#: The project's files after an attempt that failed, and before the first attempt of `run`.
SOURCE = "source.json"
SOURCE_AT_START = "source-at-start.json"
DUMP = ".dump"
ANSWERS = ".answers"
MAIN = "main"
SUPERVISOR = "supervisor"
FORKS = "forks"
#: A FIFO, for the moment between its making and the supervisor's opening it.
TRAP = ".trap"
#: The report folder of the pytests that tests start.
NESTED = "nested"

#: Set in every watched process, to its pid. It tells nested runs apart and marks descendants.
WATCHED_VARIABLE = "TEARDOWN_SENTINEL_WATCHED"
#: The folder of the run whose test is starting this pytest.
OUTER_VARIABLE = "TEARDOWN_SENTINEL_OUTER"
#: Tells a pytest that its parent is its supervisor, and which run that has opened.
HANDOVER_VARIABLE = "TEARDOWN_SENTINEL_HANDOVER"
