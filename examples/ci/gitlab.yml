# .gitlab-ci.yml, with a copy of this project's ci/gitlab.yml at ci/sentinel.yml.
include:
  - local: ci/sentinel.yml

test:
  extends: .sentinel-tests
  image: python:$PYTHON
  parallel:
    matrix:
      - PYTHON: ["3.12", "3.13"]
  script:
    - pip install -r requirements-test.txt # lists this plugin, with its `native` extra
    - teardown-sentinel run --retries 1 -- -n auto $SENTINEL_OPTIONS
