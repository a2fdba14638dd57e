"""Who owns a test, by CODEOWNERS."""

import pytest

from pytest_teardown_sentinel.readers.codeowners import CodeOwners

RULES = """\
# teams
* @all
api/ @api # ours
/docs/* @docs
"""


@pytest.mark.parametrize(
    ("path", "owner"),
    [("a.py", "@all"), ("x/api/t/a.py", "@api"), ("docs/a.py", "@docs"), ("docs/b/a.py", "@all")],
)
def test_the_last_rule_that_matches_decides(tmp_path, path, owner):
    (tmp_path / "CODEOWNERS").write_text(RULES)
    assert CodeOwners(tmp_path).of(f"{path}::test") == owner
