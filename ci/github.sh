#!/usr/bin/env bash
# The steps of ../action.yml. Each workflow run saves the whole history as an artifact, and the
# next one merges the latest few, so runs that overlap lose nothing. A cache could not do that,
# and would hide pull requests from main.
set -euo pipefail
shopt -s nullglob
mode=$1
fetched=$(mktemp -d "$RUNNER_TEMP/sentinel-fetched.XXXXXX")
saved=$RUNNER_TEMP/sentinel-saved

fetch() {
    local artifacts="repos/$GITHUB_REPOSITORY/actions/artifacts" id
    gh api "$artifacts?name=sentinel-history&per_page=100" >"$fetched/list" || return
    # A fork's pull request could have put anything in its artifact.
    python3 -c '
import json, sys
runs = ((one, one["workflow_run"]) for one in json.load(sys.stdin)["artifacts"])
own = [one for one, run in runs if run["head_repository_id"] == run["repository_id"]]
own.sort(key=lambda one: one["created_at"], reverse=True)
print(*[one["id"] for one in own if not one["expired"]][: int(sys.argv[1])])
' "$1" <"$fetched/list" | tr -d '\r' >"$fetched/ids" || return
    for id in $(<"$fetched/ids"); do
        gh api "$artifacts/$id/zip" >"$fetched/$id.zip" || return
        python3 -m zipfile -e "$fetched/$id.zip" "$fetched/$id" || return
    done
}

if [ "$mode" = restore ]; then
    fetch 1 || echo "::warning::The history could not be fetched. Has this job 'actions: read'?"
    for database in "$fetched"/*/sentinel-history.db; do cp "$database" .; done
    exit 0
fi

if [ -z "$DATABASE" ] && ! fetch 10; then
    echo "::error::The history could not be fetched, so none is saved. Has this job 'actions: read'?"
    exit 1
fi
if ! command -v teardown-sentinel >/dev/null; then
    python3 -m venv "$fetched/.venv"
    "$fetched/.venv/bin/pip" install -q "${GITHUB_ACTION_PATH}[postgres]"
    PATH=$fetched/.venv/bin:$PATH
fi
mkdir -p "$saved" "$RUNNER_TEMP/sentinel-legs"
export TEARDOWN_SENTINEL_DB=${DATABASE:-$saved/sentinel-history.db}
status=0
teardown-sentinel history ingest "$fetched"/*/sentinel-history.db "$RUNNER_TEMP/sentinel-legs" ||
    status=$?
teardown-sentinel history html -o "$saved/history.html"
{
    teardown-sentinel history triage --commit "$GITHUB_SHA" --markdown ||
        echo "No leg has uploaded a report for this commit."
    echo
    teardown-sentinel history alerts --markdown
} >>"$GITHUB_STEP_SUMMARY"
exit "$status"
