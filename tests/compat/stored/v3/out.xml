<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="1" skipped="2" tests="8" time="0.249" timestamp="2026-12-31T14:31:58.014169+00:00" hostname="ci"><testcase classname="test_it" name="test_good" time="0.001" /><testcase classname="test_it" name="test_patches" time="0.002" /><testcase classname="test_it" name="test_bad" time="0.009"><failure message="assert 0 == 20&#10; +  where 0 = tax()">&gt;   def test_bad(): assert tax() == 20
                    ^^^^^^^^^^^^^^^^^^
E   assert 0 == 20
E    +  where 0 = tax()

test_it.py:13: AssertionError</failure></testcase><testcase classname="test_it" name="test_known" time="0.001"><skipped type="pytest.xfail" message="quarantined until 2099-01-31 (@shop): slow service&#10;&gt;   def test_known(): raise TimeoutError(&quot;no answer in 3 s&quot;)&#10;                      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^&#10;E   TimeoutError: no answer in 3 s&#10;&#10;test_it.py:14: TimeoutError" /></testcase><testcase classname="test_it" name="test_skips" time="0.001"><skipped type="pytest.skip" message="not here">/ci/project/test_it.py:15: not here</skipped></testcase><testcase classname="test_it" name="test_leaks" time="0.001" /><testcase classname="test_it" name="test_arms" time="0.001" /><testcase classname="test_it" name="test_new" time="0.004"><error message="failed on teardown with &quot;OSError: already closed&quot;">@pytest.fixture(scope="session")
    def server():
        yield
&gt;       raise OSError("already closed")
E       OSError: already closed

test_it.py:8: OSError</error></testcase></testsuite></testsuites>