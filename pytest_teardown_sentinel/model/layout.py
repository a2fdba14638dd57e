"""Where things are in the report folder, and the versions of what is stored there."""

REPORT_VERSION = 1
JOURNAL_VERSION = 1

DEFAULT_FOLDER = "sentinel-reports"
RUNS = "runs"
REPORT = "report.json"
SUMMARY = "summary.md"
PAGE = "report.html"
SIDECAR = "sentinel.xml"
BISECT = "bisect.json"
MARKERS = "markers.md"
PATCH = "markers.patch"
MERGED = "merged.xml"
DESCRIBE_LATEST = (REPORT, SUMMARY, PAGE, SIDECAR, MARKERS, PATCH, MERGED)

# Inside runs/ID/. Each process has NAME + JOURNAL.
RUN_INFO = "run.json"
JOURNAL = ".jsonl"
SOURCE = "source.json"
DUMP = ".dump"
ANSWERS = ".answers"
MAIN = "main"
SUPERVISOR = "supervisor"

#: Set in every watched process, to its pid. It tells nested runs apart and marks descendants.
WATCHED_VARIABLE = "TEARDOWN_SENTINEL_WATCHED"
