#!/bin/sh
# A parallel run, then one serial retry if that failed. CRASH_RATE=1 makes it crash every time.
cd "$(dirname "$0")" || exit
pytest -n 2 --junitxml=first.xml || pytest --lf --junitxml=retry.xml
