# .github/workflows/tests.yml. Replace OWNER with the owner of this project's repository.
name: tests
on: [push, pull_request]
permissions:
  contents: read
  actions: read # for the history, which is an artifact
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.12", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: OWNER/pytest-teardown-sentinel@main
        with:
          mode: restore
      - run: pip install -r requirements-test.txt # lists this plugin, with its `native` extra
      # Legs that differ in more than Python and the system also need --sentinel-name.
      - run: >-
          teardown-sentinel run --retries 1 -- -n auto
          --sentinel-deadline 3300 --sentinel-history sentinel-history.db
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: sentinel-reports-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: sentinel-reports/

  history:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7 # for CODEOWNERS
      - uses: OWNER/pytest-teardown-sentinel@main
