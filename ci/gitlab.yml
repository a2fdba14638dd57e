# Include this. Let each test job extend .sentinel-tests, and refer to .sentinel-prepare in its
# script, as examples/ci/gitlab.yml does. The history is a file in the project's package registry:
# a cache would hide main from merge requests, and stay on one runner.
variables:
  # The job sentinel-history installs the plugin by its `NAME @ URL` line in this file.
  # If there is no such line, set SENTINEL_PACKAGE to the URL or the path that pip is to install.
  SENTINEL_REQUIREMENTS: requirements-test.txt
  SENTINEL_KEEP_DAYS: "90"
  SENTINEL_HISTORY_URL: $CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/sentinel-history/1/history.db

# It has no before_script, which would replace a default one and be replaced by a job's own.
.sentinel-tests:
  variables:
    SENTINEL_OPTIONS: --sentinel-dir=sentinel-reports/$CI_JOB_ID --sentinel-history=sentinel-history.db
  artifacts:
    when: always
    expire_in: 7 days
    paths: [sentinel-reports/]
    reports:
      junit: sentinel-reports/*/merged.xml

# Fetches the history, and sets a deadline at 11/12 of the job's time limit, however much of that
# has gone by. At the limit itself, no artifact would be uploaded.
.sentinel-prepare:
  script:
    - >-
      curl -fsSL -H "JOB-TOKEN: $CI_JOB_TOKEN" -o sentinel-history.db "$SENTINEL_HISTORY_URL"
      || echo "No history was fetched."
    - |
      sentinel_deadline=$(python3 -c '
      import datetime, os, time
      started = datetime.datetime.strptime(os.environ["CI_JOB_STARTED_AT"], "%Y-%m-%dT%H:%M:%S%z")
      end = started.timestamp() + int(os.environ["CI_JOB_TIMEOUT"]) * 11 / 12
      print(max(round(end - time.time()), 1))
      ')
    - SENTINEL_OPTIONS="$SENTINEL_OPTIONS --sentinel-deadline=$sentinel_deadline"

sentinel-history:
  stage: .post
  # Without rules it would be left out of merge request pipelines. It adds no pipeline of its own,
  # since GitLab runs none that has only this stage.
  rules:
    - if: $CI_PIPELINE_SOURCE
      when: always
  inherit:
    default: [tags] # and not a before_script or a service that is meant for the tests
  image: python:3.13
  resource_group: sentinel-history # pipelines take turns, so none overwrites another's runs
  script:
    - |
      if [ ! -d sentinel-reports ]; then
        echo "No job has left a report, so the history stays as it is."
        exit 0
      fi
    - |
      if command -v teardown-sentinel; then
        :
      elif [ -n "${SENTINEL_PACKAGE:-}" ]; then
        pip install -q "$SENTINEL_PACKAGE"
      elif grep -iE '^pytest.teardown.sentinel *(\[[^]]*\])? *@' "$SENTINEL_REQUIREMENTS" >sentinel-package.txt; then
        pip install -q -r sentinel-package.txt
      else
        echo "$SENTINEL_REQUIREMENTS has no line 'pytest-teardown-sentinel[all] @ URL'. Add it, or set SENTINEL_REQUIREMENTS or SENTINEL_PACKAGE."
        exit 1
      fi
    - export TEARDOWN_SENTINEL_DB=sentinel-history.db
    - |
      answer=$(curl -sSL -H "JOB-TOKEN: $CI_JOB_TOKEN" -o sentinel-history.db -w '%{http_code}' "$SENTINEL_HISTORY_URL")
      case $answer in
        200) ;;
        404) rm -f sentinel-history.db ;;
        *) echo "The history could not be fetched (HTTP $answer), so none is saved."; exit 1 ;;
      esac
    - teardown-sentinel history ingest sentinel-reports || incomplete=1
    - teardown-sentinel history prune --keep-days "$SENTINEL_KEEP_DAYS"
    - teardown-sentinel history html -o history.html
    - >-
      curl -fsS -H "JOB-TOKEN: $CI_JOB_TOKEN" --upload-file sentinel-history.db -o sentinel-upload.json
      "$SENTINEL_HISTORY_URL?select=package_file"
    # The registry keeps every upload. This deletes all but the latest three, as only a maintainer's
    # pipeline may. The list has the oldest first.
    - |
      delete_old_uploads() {
        package=$(python3 -c 'import json; print(json.load(open("sentinel-upload.json"))["package_id"])') || return
        files=${SENTINEL_HISTORY_URL%/generic/*}/$package/package_files
        curl -fsS -H "JOB-TOKEN: $CI_JOB_TOKEN" -o sentinel-files.json "$files?per_page=100" || return
        ids=$(python3 -c '
      import json
      name = json.load(open("sentinel-upload.json"))["file_name"]
      ids = [file["id"] for file in json.load(open("sentinel-files.json")) if file["file_name"] == name]
      print(*sorted(ids)[:-3])
      ') || return
        for id in $ids; do
          curl -fsS -H "JOB-TOKEN: $CI_JOB_TOKEN" -X DELETE "$files/$id" || return
        done
      }
      delete_old_uploads || echo "The history is saved. Its older uploads stay until a maintainer's pipeline deletes them."
    - >-
      teardown-sentinel history triage --commit "$CI_COMMIT_SHA"
      || echo "No job has finished a report for this commit."
    - test -z "${incomplete:-}"
  artifacts:
    when: always
    expire_in: 7 days
    expose_as: test history
    paths: [history.html]
