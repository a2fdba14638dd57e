"""After which tests a scan runs a slow victim again."""

from types import SimpleNamespace

from pytest_teardown_sentinel.experiments.diagnose.order import WholeSuiteClosely
from pytest_teardown_sentinel.experiments.polluters.trials import Selection
from pytest_teardown_sentinel.experiments.pursuit import Pursuit
from pytest_teardown_sentinel.model.report import Case

VICTIM = "test_it.py::test_victim"
TESTS = tuple(f"test_other.py::test_{number}" for number in range(100))


class RecordingRunner:
    """Runs nothing, and keeps the tests of the last forked trial."""

    def __init__(self, victims_seconds):
        self.recorded = {VICTIM: Case(VICTIM, "failed", duration=victims_seconds)}
        self.pins = {}
        self.tests = []

    def forked(self, spec, request, silence):
        self.tests = request.tests
        return SimpleNamespace(tests=[])


def pursuit_of(victims_seconds):
    target = SimpleNamespace(victim=VICTIM, finding=None)
    pursuit = Pursuit(RecordingRunner(victims_seconds), target)
    pursuit.victim_is_repeatable = lambda: True
    return pursuit


def runs_of_victim_in_a_scan(pursuit):
    pursuit.scan(Selection(TESTS), after_each=True)
    return pursuit.runner.tests.count(VICTIM)


def wants_a_close_scan(pursuit):
    study = SimpleNamespace(pursuit=pursuit, fails_alone=False)
    return bool(WholeSuiteClosely().names(study))


def test_a_quick_victim_runs_after_every_test_and_needs_no_second_scan():
    pursuit = pursuit_of(0.001)
    assert runs_of_victim_in_a_scan(pursuit) == len(TESTS)
    assert not wants_a_close_scan(pursuit)


def test_a_slow_victim_runs_after_every_test_only_in_a_second_scan():
    pursuit = pursuit_of(0.5)
    assert runs_of_victim_in_a_scan(pursuit) < 10
    assert wants_a_close_scan(pursuit)

    pursuit.seconds_for_victim = 120
    assert runs_of_victim_in_a_scan(pursuit) == len(TESTS)
