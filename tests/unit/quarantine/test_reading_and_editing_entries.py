"""Reading the quarantine file, and editing it without spoiling what people wrote there."""

import pytest

from pytest_teardown_sentinel.model.attempt import QuarantineEntry
from pytest_teardown_sentinel.model.errors import InputError
from pytest_teardown_sentinel.quarantine import editing, file

NAME = "sentinel-quarantine.toml"
ENTRY = """\
[[entry]]
test = "test_it.py::test_a"
signature = "OSError raised in test_it.py::fetch: port # is busy"
owner = "@net"
until = 2999-01-01
reason = "ports clash"
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line"),
    [("[[entry]]", "[[entries]]", 1), ("2999-01-01", '"soon"', 5), ('"@net"', "@net", 4)],
)
def test_an_error_names_its_line(right, wrong, line):
    with pytest.raises(InputError, match=rf"line {line}\b"):
        file.parse(ENTRY.replace(right, wrong), NAME)


def as_on_windows(text):
    return text.replace("\n", "\r\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_editing_keeps_comments_the_encoding_and_line_ends(tmp_path, encoding):
    kept = "# about b\n" + ENTRY.replace("test_a", "test_b")
    path = tmp_path / NAME
    path.write_bytes(as_on_windows(f"# top\n{ENTRY}\n{kept}").encode(encoding))
    removed = file.load(str(path))[0]
    added = QuarantineEntry(
        test=None, signature="crash at exit", owner="me", until="2999-01-01", reason='a "quote"'
    )

    edited = editing.edited(editing.current_text(str(path)), [added], [removed])
    editing.save(str(path), edited)

    assert path.read_bytes().decode(encoding).startswith(as_on_windows(f"# top\n\n{kept}"))
    assert [entry.reason for entry in file.load(str(path))] == ["ports clash", 'a "quote"']
