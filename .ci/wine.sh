#!/usr/bin/env bash
# Runs the contract tests on Windows CPython under Wine. For Debian on x86-64, with micromamba.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
export WINEPREFIX=${SENTINEL_WINE:-/var/tmp/teardown-sentinel-wine} WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEPATH='C:\python;C:\python\Library\bin'
# Nothing may open a dialog, and Python needs the C runtime that comes with it.
export WINEDLLOVERRIDES='mscoree=;mshtml=;winedbg.exe=d;ucrtbase=n,b'
wine=/usr/lib/wine/wine64 server=/usr/lib/wine/wineserver64 drive=$WINEPREFIX/drive_c

[ -x "$wine" ] || { echo "Install Debian's package wine64 first." >&2; exit 2; }
trap '"$server" -k || true' EXIT
if [ ! -e "$drive/python/python.exe" ]; then
    "$wine" wineboot --init >/dev/null 2>&1
    "$server" -w
    rm -f "$WINEPREFIX/dosdevices/z:"
    # Wine 8 cannot run 3.12.
    micromamba create -q -y -p "$drive/python" --platform win-64 -c conda-forge python=3.11
    rm -rf "${drive:?}/python/lib" "${drive:?}/python/bin"  # to Windows, lib and Lib are one name
fi

rm -rf "$drive/checkout"
mkdir "$drive/checkout"
cd "$drive/checkout"
cp "$checkout/tests/contract/test_contract.py" .
python3 -m pip -q wheel --no-deps "$checkout"
python3 -m pip -q install --upgrade --no-compile --only-binary=:all: --platform win_amd64 \
    --python-version 3.11 --target "$drive/python/Lib/site-packages" ./*.whl pytest-xdist colorama
# Under Wine, Python's standard streams have to be pipes.
true | "$wine" 'C:\python\python.exe' -m pytest -p no:cacheprovider test_contract.py "$@" 2>&1 | cat
