# Include this, and let each test job extend .sentinel-tests. The history is a file in the project's
# package registry: a cache would hide main from merge requests, and stay on one runner.
variables:
  SENTINEL_PACKAGE: pytest-teardown-sentinel # what pip installs in the job sentinel-history
  SENTINEL_HISTORY_URL: $CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/sentinel-history/1/history.db

.sentinel-tests:
  timeout: 60m
  variables:
    RUNNER_SCRIPT_TIMEOUT: 57m # at the job's own limit, no artifact would be uploaded
    SENTINEL_OPTIONS: >-
      --sentinel-dir=sentinel-reports/$CI_JOB_ID --sentinel-deadline=3300
      --sentinel-history=sentinel-history.db
  before_script:
    - >-
      curl -fsSL -H "JOB-TOKEN: $CI_JOB_TOKEN" -o sentinel-history.db "$SENTINEL_HISTORY_URL"
      || echo "No history was fetched."
  artifacts:
    when: always
    paths: [sentinel-reports/]
    reports:
      junit: sentinel-reports/*/merged.xml

sentinel-history:
  stage: .post
  when: always
  image: python:3.13
  resource_group: sentinel-history # pipelines take turns, so none overwrites another's runs
  script:
    - command -v teardown-sentinel || pip install -q "$SENTINEL_PACKAGE"
    - |
      answer=$(curl -sSL -H "JOB-TOKEN: $CI_JOB_TOKEN" -o sentinel-history.db -w '%{http_code}' "$SENTINEL_HISTORY_URL")
      case $answer in
        200) ;;
        404) rm -f sentinel-history.db ;;
        *) echo "The history could not be fetched (HTTP $answer), so none is saved."; exit 1 ;;
      esac
    - teardown-sentinel history ingest sentinel-reports || incomplete=1
    - teardown-sentinel history html -o history.html
    - >-
      curl -fsS -H "JOB-TOKEN: $CI_JOB_TOKEN" --upload-file sentinel-history.db "$SENTINEL_HISTORY_URL"
    - teardown-sentinel history triage --commit "$CI_COMMIT_SHA"
    - test -z "${incomplete:-}"
  artifacts:
    when: always
    expose_as: test history
    paths: [history.html]
