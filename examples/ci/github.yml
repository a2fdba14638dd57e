# .github/workflows/tests.yml. Replace _OWNER_ with the owner of this project's repository.
# Put this line in requirements-test.txt. Its extra brings pytest-xdist, for -n auto.
#   pytest-teardown-sentinel[all] @ git+https://github.com/_OWNER_/pytest-teardown-sentinel@main
name: tests
on: [push, pull_request]
permissions:
  contents: read
  actions: read # for the history, which is an artifact
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90 # more than its steps' limits together
    strategy:
      fail-fast: false
      matrix:
        python: ["3.12", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: _OWNER_/pytest-teardown-sentinel@main
        with:
          mode: restore
      - run: pip install -r requirements-test.txt
        timeout-minutes: 15
      # Legs that differ in more than Python and the system also need --sentinel-name.
      - run: >-
          teardown-sentinel run --retries 1 -- -n auto
          --sentinel-deadline=3300 --sentinel-history=sentinel-history.db
        timeout-minutes: 60
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: sentinel-reports-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: sentinel-reports/
          retention-days: 7

  history:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read
      actions: write # to delete the older copies of the history
    steps:
      - uses: actions/checkout@v7 # for CODEOWNERS
      - uses: _OWNER_/pytest-teardown-sentinel@main
