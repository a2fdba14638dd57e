"""Reading how many processes a cgroup has killed for lack of memory."""

import pytest

from pytest_teardown_sentinel.system.procfs import oom_kills


@pytest.mark.parametrize(
    ("membership", "counter"),
    [("0::/job", "job/memory.events"), ("4:memory:/x/y\n0::/", "memory/memory.oom_control")],
    ids=["version 2", "version 1, in a container"],
)
def test_the_cgroups_count_of_kills(tmp_path, membership, counter):
    membership_file = tmp_path / "self"
    membership_file.write_text(membership)
    cgroups = tmp_path / "cgroup"
    (cgroups / counter).parent.mkdir(parents=True)
    (cgroups / counter).write_text("oom_kill_disable 0\noom 9\noom_kill 3\n")
    assert oom_kills(str(membership_file), str(cgroups)) == 3
