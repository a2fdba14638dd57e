#!/bin/sh
# A flaky test, from its first failure to the proof of its fix. It works on a copy of this folder.
set -eu
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp "$(dirname "$0")"/*.py "$(dirname "$0")/pytest.ini" "$copy"
cd "$copy"
flaky=test_tags.py::test_label

echo "1. It passes and fails on one commit."
seed=0 failed='' passed=''
until [ "$failed" ] && [ "$passed" ]; do
    seed=$((seed + 1))
    if PYTHONHASHSEED=$seed pytest -q >/dev/null; then passed=$seed; else failed=$seed; fi
    teardown-sentinel history ingest sentinel-reports --commit 4c87c8e
done
teardown-sentinel history flaky

echo "2. Quarantine makes the build green."
PYTHONHASHSEED=$failed pytest -q >/dev/null || true
teardown-sentinel quarantine add $flaky --owner @shop/catalogue --until 2099-01-31 --reason sets
PYTHONHASHSEED=$failed pytest -q

echo "3. diagnose says why."
teardown-sentinel diagnose $flaky

echo "4. The fix, and its proof."
printf 'def label(tags):\n    return ", ".join(sorted(set(tags)))\n' >tags.py
teardown-sentinel stress $flaky

echo "5. The entry can go."
teardown-sentinel quarantine remove $flaky
