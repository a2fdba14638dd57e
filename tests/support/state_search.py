"""A script that looks for the state between `test_first` and `test_second` in some files.

It skips the search for the polluter and every proof, which tests/e2e/test_diagnose.py covers, so
one fork server does for all of the files. It prints JSON, and makes the first remedy's edits.
"""

import json
import sys
from pathlib import Path

from pytest_teardown_sentinel.experiments.budget import Budget
from pytest_teardown_sentinel.experiments.diagnose import state
from pytest_teardown_sentinel.experiments.diagnose.chance import pins_for
from pytest_teardown_sentinel.experiments.diagnose.fixing.modules import SourceModule
from pytest_teardown_sentinel.experiments.diagnose.fixing.remedies import Remedies
from pytest_teardown_sentinel.experiments.diagnose.study import Proof, Study
from pytest_teardown_sentinel.experiments.locating import command_from_args
from pytest_teardown_sentinel.experiments.runner import TrialRunner
from pytest_teardown_sentinel.experiments.target import Target
from pytest_teardown_sentinel.system.diffs import unified_diff


def search(runner, file):
    """Return the lines that describe the state, and the first remedy or None."""
    victim = f"{file}::test_second"
    study = Study(runner, Target(title=victim, victim=victim), [])
    study.sign_alone = "clean"
    turning = study.alone.after([f"{file}::test_first"])
    proof = Proof("order", turning, "", "", found_state=state.state_behind(study, turning))
    remedies = Remedies(victim, proof, lambda name: SourceModule(Path.cwd(), name))
    return [state.describe(found) for found in proof.found_state], next(iter(remedies), None)


def main(files):
    command = command_from_args([], Path("sentinel-reports"))
    with TrialRunner(command, Budget(lambda line: None), {}, pins_for(None)) as runner:
        runner.collect(None)
        found = {file: search(runner, file) for file in files}
    answers = {}
    for file, (lines, remedy) in found.items():
        answers[file] = {"state": lines, "patch": None}
        if remedy:
            edited = remedy.module.edited(remedy.edits)
            answers[file]["patch"] = unified_diff(file, remedy.module.content, edited).decode()
            remedy.module.path.write_bytes(edited)
    print(json.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1:])
