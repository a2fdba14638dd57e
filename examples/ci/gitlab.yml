# .gitlab-ci.yml
test:
  image: python:3.12
  script:
    - python -m venv .venv && . .venv/bin/activate
    - pip install -r requirements-test.txt # lists this plugin, with its `native` extra
    - teardown-sentinel run --retries 1 -- -n auto
  after_script:
    - .venv/bin/teardown-sentinel history ingest sentinel-reports
    - .venv/bin/teardown-sentinel history triage --commit "$CI_COMMIT_SHA"
  artifacts:
    when: always
    paths: [sentinel-reports/]
    reports:
      junit: sentinel-reports/*.xml # merged.xml has each test once; the sidecar repeats none
  # A cache suits one job. For several at once, set TEARDOWN_SENTINEL_DB to a PostgreSQL URL.
  cache:
    key: sentinel-history
    paths: [sentinel-history.db]
    when: always
