#!/usr/bin/env bash
# The steps of ../action.yml. Each workflow run merges the copies of the history that there are,
# adds its own results, and saves the whole as an artifact. Only then does it delete what it has
# merged, so runs that overlap lose nothing. A cache alone would hide pull requests from main.
set -euo pipefail
shopt -s nullglob
work=$RUNNER_TEMP/sentinel-work
legs=$RUNNER_TEMP/sentinel-legs
saved=$RUNNER_TEMP/sentinel-saved
this_run=sentinel-this-run.db # the results of all attempts of this workflow run

copies() {
    python3 "$GITHUB_ACTION_PATH/ci/github_copies.py" "$@"
}

# Have the action store one of the things that `publish` makes.
offer() {
    echo "$1=true" >>"$GITHUB_OUTPUT"
}

restore() {
    local database
    copies fetch "$work" 1 ||
        echo "::warning::The history could not be fetched. Has this job 'actions: read'?"
    for database in "$work"/*/sentinel-history.db; do
        cp "$database" .
    done
}

install_if_missing() {
    if ! command -v teardown-sentinel >/dev/null; then
        python3 -m venv "$work/.venv"
        "$work/.venv/bin/pip" install -q "${GITHUB_ACTION_PATH}[postgres]"
        PATH=$work/.venv/bin:$PATH
    fi
}

# Merge each fetched copy, and note its id. One that cannot be read is never deleted.
merge_copies() {
    local folder id
    for folder in "$work"/*/; do
        id=$(basename "$folder")
        if teardown-sentinel history ingest "${folder}sentinel-history.db"; then
            echo "$id" >>"$work/merged"
        else
            echo "::warning::The artifact $id holds no history that this release can read."
        fi
    done
}

summarise() {
    teardown-sentinel history html -o "$saved/history.html"
    offer page
    {
        teardown-sentinel history triage --commit "$GITHUB_SHA" --markdown ||
            echo "No leg has uploaded a report for this commit."
        echo
        teardown-sentinel history alerts --markdown
    } >>"$GITHUB_STEP_SUMMARY"
}

publish_to_database() {
    export TEARDOWN_SENTINEL_DB=$DATABASE
    teardown-sentinel history ingest "$legs" || status=$?
}

publish_to_artifact() {
    export TEARDOWN_SENTINEL_DB=$saved/sentinel-history.db
    teardown-sentinel history ingest --db="$this_run" "$legs" || status=$?
    offer this-run
    if ! copies fetch "$work" 10; then
        echo "::error::The history could not be fetched, so none is saved. Has this job 'actions: write'?"
        exit 1
    fi
    merge_copies
    teardown-sentinel history ingest "$this_run"
    # After the merge, which has brought back whatever an older copy still had.
    teardown-sentinel history prune --keep-days "$KEEP_DAYS"
    # No run would trust the copy of a fork's pull request, and that could delete none.
    if [ "${HEAD_REPOSITORY:-$GITHUB_REPOSITORY}" = "$GITHUB_REPOSITORY" ]; then
        offer history
    fi
}

publish() {
    local reports=("$legs"/*)
    if [ ${#reports[@]} = 0 ]; then
        echo "::warning::No leg has uploaded a report, so the history stays as it is."
        return
    fi
    install_if_missing
    status=0 # a report that cannot be read fails the step, once the others are saved
    if [ -n "$DATABASE" ]; then
        publish_to_database
    else
        publish_to_artifact
    fi
    summarise
    exit "$status"
}

tidy() {
    rm -f "$this_run"
    if [ -n "$UPLOADED" ] && [ -e "$work/merged" ]; then
        copies delete <"$work/merged"
    fi
}

start_afresh() {
    rm -rf "$work" "$saved"
    mkdir -p "$work" "$saved"
}

case $1 in
    restore) start_afresh; restore ;;
    publish) start_afresh; publish ;;
    tidy) tidy ;;
    *) echo "::error::The input 'mode' must be publish or restore."; exit 2 ;;
esac
