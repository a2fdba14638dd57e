"""The database's tables. A release may append a migration, and never edits an earlier one."""

#: Entry N takes the schema from version N to N + 1. {bytes} stands for `Database.bytes_type`.
#: An entry is split into statements at each ";", so its comments may hold none.
#: In these tables a "suite" is a set of tests, which the code calls a test set.
MIGRATIONS = (
    """
    -- One run of one job. HistoryRun describes the columns.
    CREATE TABLE sentinel_runs (
        run_key TEXT PRIMARY KEY,
        source TEXT NOT NULL,
        name TEXT NOT NULL,
        conclusion TEXT NOT NULL,
        time DOUBLE PRECISION NOT NULL,
        commit_id TEXT,
        branch TEXT,
        attempt INTEGER NOT NULL,
        verdict TEXT,
        url TEXT,
        completeness INTEGER NOT NULL,
        pipeline TEXT,
        suite TEXT
    );

    -- Passes get no rows. A run names the set of tests that it ran, which most runs share:
    -- the first 8 bytes of the BLAKE2b digest of each test's key, sorted and joined.
    CREATE TABLE sentinel_suites (
        suite TEXT PRIMARY KEY,
        tests {bytes} NOT NULL
    );

    -- What failed in a run. HistoryFailure describes the columns.
    CREATE TABLE sentinel_failures (
        run_key TEXT NOT NULL,
        kind TEXT NOT NULL,
        failure_key TEXT NOT NULL,
        name TEXT NOT NULL,
        message TEXT NOT NULL,
        culprit TEXT,
        recovered INTEGER NOT NULL
    );
    CREATE INDEX sentinel_failures_by_run ON sentinel_failures (run_key)
    """,
    """
    -- Version 1 kept the basis in brackets, at the end of the culprit.
    ALTER TABLE sentinel_failures ADD COLUMN basis TEXT;
    ALTER TABLE sentinel_failures ADD COLUMN family TEXT;
    ALTER TABLE sentinel_failures ADD COLUMN signature TEXT;
    UPDATE sentinel_failures SET basis = 'bisected' WHERE culprit LIKE '% (bisected)';
    UPDATE sentinel_failures SET basis = 'observed' WHERE culprit LIKE '% (observed)';
    UPDATE sentinel_failures SET basis = 'suspected' WHERE culprit LIKE '% (suspected)';
    UPDATE sentinel_failures SET culprit = substr(culprit, 1, length(culprit) - length(basis) - 3)
        WHERE basis IS NOT NULL;
    ALTER TABLE sentinel_runs ADD COLUMN duration DOUBLE PRECISION;
    ALTER TABLE sentinel_runs ADD COLUMN environment TEXT;
    ALTER TABLE sentinel_runs ADD COLUMN base TEXT;
    CREATE INDEX sentinel_runs_by_environment ON sentinel_runs (environment, time)
    """,
    """
    ALTER TABLE sentinel_runs ADD COLUMN edits TEXT;
    ALTER TABLE sentinel_runs ADD COLUMN junit_time TEXT;
    CREATE INDEX sentinel_runs_by_junit_time ON sentinel_runs (junit_time);
    ALTER TABLE sentinel_failures ADD COLUMN victim TEXT;
    ALTER TABLE sentinel_failures ADD COLUMN stack TEXT;
    ALTER TABLE sentinel_failures ADD COLUMN arguments TEXT;

    -- If a set has a base, its `tests` are only those in which it differs from that set.
    ALTER TABLE sentinel_suites ADD COLUMN base TEXT;

    -- One row for each of HistoryRun.covers.
    CREATE TABLE sentinel_covers (
        run_key TEXT NOT NULL,
        part TEXT NOT NULL,
        PRIMARY KEY (run_key, part)
    );
    CREATE INDEX sentinel_covers_by_part ON sentinel_covers (part);

    -- Each test function that has run, and the last day on which it did, counted from 1970.
    -- By these the page tells a test that never failed from a misspelt one.
    CREATE TABLE sentinel_functions (
        name TEXT PRIMARY KEY,
        last_day INTEGER NOT NULL
    )
    """,
)
