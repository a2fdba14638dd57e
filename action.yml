name: teardown-sentinel history
description: Keeps the history of a repository's test runs, and says on the run's page what is new.
inputs:
  mode:
    description: >-
      publish, in one job after the tests: add every leg's reports, write the summary, and save.
      restore, before the tests: only fetch the history, for --sentinel-history.
    default: publish
  reports:
    description: The pattern for the names of the artifacts that hold report folders.
    default: sentinel-reports-*
  database:
    description: A postgresql:// URL, to keep the history there and not in an artifact.
    default: ""
runs:
  using: composite
  steps:
    - if: inputs.mode == 'publish'
      uses: actions/download-artifact@v7
      with:
        pattern: ${{ inputs.reports }}
        path: ${{ runner.temp }}/sentinel-legs
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/ci/github.sh" "$MODE"
      env:
        MODE: ${{ inputs.mode }}
        DATABASE: ${{ inputs.database }}
        GH_TOKEN: ${{ github.token }}
    - if: always() && inputs.mode == 'publish' && inputs.database == ''
      uses: actions/upload-artifact@v7
      with:
        name: sentinel-history
        path: ${{ runner.temp }}/sentinel-saved/sentinel-history.db
        overwrite: true
    - if: always() && inputs.mode == 'publish'
      uses: actions/upload-artifact@v7
      with:
        name: sentinel-history-page
        path: ${{ runner.temp }}/sentinel-saved/history.html
        overwrite: true
