name: teardown-sentinel history
description: Keeps the history of a repository's test runs, and says on the run's page what is new.
inputs:
  mode:
    description: >-
      publish, in one job after the tests: add every leg's reports, write the summary, and save.
      It needs `actions: write`, to delete the copies of the history that it has merged.
      restore, before the tests: only fetch the history, for --sentinel-history.
    default: publish
  reports:
    description: The pattern for the names of the artifacts that hold report folders.
    default: sentinel-reports-*
  keep-days:
    description: Runs that are older than this leave the artifact. A `database` is never pruned.
    default: "90"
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
    # "Re-run all jobs" discards the run's artifacts, so its own results are kept in a cache too.
    # The path is relative because a cache is found only by the same path, on whichever runner.
    - if: inputs.mode == 'publish' && inputs.database == ''
      uses: actions/cache/restore@v5
      with:
        path: sentinel-this-run.db
        key: sentinel-${{ github.run_id }}-${{ github.job }}-${{ github.run_attempt }}
        restore-keys: sentinel-${{ github.run_id }}-${{ github.job }}-
    - id: history
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/ci/github.sh" "$MODE"
      env:
        MODE: ${{ inputs.mode }}
        DATABASE: ${{ inputs.database }}
        KEEP_DAYS: ${{ inputs.keep-days }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
        GH_TOKEN: ${{ github.token }}
    - if: always() && steps.history.outputs.this-run == 'true'
      uses: actions/cache/save@v5
      with:
        path: sentinel-this-run.db
        key: sentinel-${{ github.run_id }}-${{ github.job }}-${{ github.run_attempt }}
    # It has no retention-days, so that it outlasts a quiet spell. A later run deletes it.
    - id: upload
      if: always() && steps.history.outputs.history == 'true'
      uses: actions/upload-artifact@v7
      with:
        name: sentinel-history
        path: ${{ runner.temp }}/sentinel-saved/sentinel-history.db
        overwrite: true
    - if: always() && steps.history.outputs.page == 'true'
      uses: actions/upload-artifact@v7
      with:
        name: sentinel-history-page
        path: ${{ runner.temp }}/sentinel-saved/history.html
        overwrite: true
        retention-days: 7
    - if: always() && inputs.mode == 'publish' && inputs.database == ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/ci/github.sh" tidy
      env:
        UPLOADED: ${{ steps.upload.outputs.artifact-id }}
        GH_TOKEN: ${{ github.token }}
