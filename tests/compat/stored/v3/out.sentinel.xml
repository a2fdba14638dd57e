<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="1" failures="1" errors="0" time="0.0"><testsuite name="teardown-sentinel" tests="1" errors="0" failures="1" skipped="0" time="0.0"><properties><property name="verdict" value="test-failure" /><property name="exit_code" value="139" /><property name="run_id" value="20261231-143157-886dfd7d2" /><property name="supervised" value="true" /><property name="signature" value="v1:b9aa2f66629f794e" /><property name="sentinel_outline" value="{&quot;conclusion&quot;: &quot;failure&quot;, &quot;started&quot;: &quot;2026-12-31T14:31:57Z&quot;, &quot;duration&quot;: 0.8811, &quot;faults&quot;: [{&quot;kind&quot;: &quot;teardown&quot;, &quot;key&quot;: &quot;v1:b9aa2f66629f794e&quot;, &quot;name&quot;: &quot;SIGSEGV in string_at (ctypes/__init__.py:519) ended pytest in atexit handler string_at&quot;, &quot;message&quot;: &quot;crash&quot;, &quot;culprit&quot;: &quot;test_it.py::test_arms&quot;, &quot;recovered&quot;: false, &quot;basis&quot;: &quot;observed&quot;, &quot;family&quot;: &quot;v1:8266dc0d0cf69736&quot;, &quot;signature&quot;: &quot;crash at exit (SIGSEGV), with no native stack&quot;, &quot;stack&quot;: &quot;MainThread (Python):\n  string_at (ctypes/__init__.py:519)&quot;, &quot;arguments&quot;: &quot;-q --sentinel-native-stacks=off&quot;}, {&quot;kind&quot;: &quot;teardown&quot;, &quot;key&quot;: &quot;v1:0232bd080411cf0b&quot;, &quot;name&quot;: &quot;The teardown of session fixture 'server' raised OSError: already closed&quot;, &quot;message&quot;: &quot;fixture-error&quot;, &quot;culprit&quot;: &quot;server&quot;, &quot;recovered&quot;: false, &quot;basis&quot;: &quot;observed&quot;, &quot;arguments&quot;: &quot;-q --sentinel-native-stacks=off&quot;}], &quot;covers&quot;: [&quot;2026-12-31T14:31:58.014169+00:00&quot;, &quot;report:20261231-143157-886dfd7d2&quot;], &quot;bystanders&quot;: [], &quot;recovered&quot;: []}" /><property name="sentinel_run" value="20261231-143157-886dfd7d2" /><property name="sentinel_build" value="{&quot;commit&quot;: &quot;fa426bb263aa518959c0ad577703bd1c37cc29a5&quot;, &quot;branch&quot;: &quot;main&quot;, &quot;python&quot;: &quot;cpython 3.11&quot;, &quot;platform&quot;: &quot;linux x86_64&quot;, &quot;path&quot;: &quot;&quot;}" /></properties><testcase name="session" classname="teardown-sentinel" time="0.0"><failure message="SIGSEGV in string_at (ctypes/__init__.py:519) ended pytest in atexit handler string_at" type="test-failure">test-failure:
Tests failed. (1 failed, 1 quarantined, 5 passed, 1 skipped; exit status 139)

ERROR crash: SIGSEGV in string_at (ctypes/__init__.py:519) ended pytest in atexit handler string_at
  culprit: test_it.py::test_arms at test_it.py:17 (it registered atexit handler string_at)
    MainThread (Python):
      string_at (ctypes/__init__.py:519)
  fix:     Release what this handler cleans up in a fixture's teardown, so that it has nothing left
           to do, and unregister it.

ERROR fixture-error: The teardown of session fixture 'server' raised OSError: already closed
  culprit: fixture 'server' at test_it.py:8 (its teardown raised)
    Traceback (most recent call last):
      File "/ci/project/test_it.py", line 8, in server
        raise OSError("already closed")
    OSError: already closed
  fix:     Fix the fixture's teardown. If pytest shows this error for a test, that test was only the
           last to run.

WARNING state-leak: A test left the patch of test_it.tax in place, and a later test that failed
  called the mock
  suspect: test_it.py::test_patches at test_it.py:12
  victim:  test_it.py::test_bad

WARNING thread-leak: Thread 'poller' outlived its test
  culprit: test_it.py::test_leaks at test_it.py:16 (it started the thread)

Failed (1):
  test_it.py::test_bad - assert 0 == 20

Quarantine (1):
  test_it.py::test_known: @shop, until 2099-01-31. slow service

For native stacks, leave --sentinel-native-stacks at auto.

Next: Fix that, and check with:
  python -m pytest -p teardown_sentinel -q --sentinel-native-stacks=off --sentinel-quarantine=off --sentinel-dir=sentinel-reports/again --sentinel-order=args test_it.py::test_good test_it.py::test_patches test_it.py::test_bad test_it.py::test_known test_it.py::test_skips test_it.py::test_leaks test_it.py::test_arms test_it.py::test_new</failure></testcase></testsuite></testsuites>
