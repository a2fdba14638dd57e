# .github/workflows/tests.yml. The step summary and annotations need no set-up.
name: tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements-test.txt # lists this plugin, with its `native` extra

      - run: teardown-sentinel run --retries 1 -- -n auto

      # Give a JUnit viewer sentinel-reports/*.xml: merged.xml has each test once, and the
      # sidecar beside it repeats none.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: sentinel-reports-${{ github.job }}-${{ github.run_attempt }}
          path: sentinel-reports/

      # A cache suits one job. For several at once, set TEARDOWN_SENTINEL_DB to a PostgreSQL URL.
      - uses: actions/cache/restore@v4
        if: always()
        with:
          path: sentinel-history.db
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - if: always()
        run: |
          teardown-sentinel history ingest sentinel-reports
          teardown-sentinel history triage --commit "$GITHUB_SHA"
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: sentinel-history.db
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
