# .gitlab-ci.yml, with a copy of this project's ci/gitlab.yml at ci/sentinel.yml.
# Put this line in requirements-test.txt, with the owner of this project's repository for _OWNER_.
# Its extra brings pytest-xdist, for -n auto.
#   pytest-teardown-sentinel[all] @ git+https://github.com/_OWNER_/pytest-teardown-sentinel@main
include:
  - local: ci/sentinel.yml

test:
  extends: .sentinel-tests
  image: python:$PYTHON
  parallel:
    matrix:
      - PYTHON: ["3.12", "3.13"]
  script:
    - pip install -r requirements-test.txt
    - !reference [.sentinel-prepare, script] # right before the tests, since it sets their deadline
    - teardown-sentinel run --retries 1 -- -n auto $SENTINEL_OPTIONS
