"""Checks that every test's output files get."""

import json
import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

#: A folder of other producers' files, which are not ours to ship. See docs/contributing.md.
SAMPLES = None
if os.environ.get("SENTINEL_SAMPLES"):
    SAMPLES = Path(os.environ["SENTINEL_SAMPLES"])
needs_samples = pytest.mark.skipif(SAMPLES is None, reason="SENTINEL_SAMPLES is not set")
SCHEMA = json.loads((files("pytest_teardown_sentinel.model") / "report.schema.json").read_text())
_VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


@cache
def _xsd():
    """Return Jenkins's schema for JUnit files."""
    import xmlschema  # slow to import, and needed only with the samples

    return xmlschema.XMLSchema(str(SAMPLES / "junit/junit-10.xsd"))


def valid_report(text):
    """Check the text of a report.json against the schema, and return its content."""
    report = json.loads(text)
    _VALIDATOR.validate(report)
    assert sum(report["counts"].values()) == len(report["tests"])
    return report


def valid_junit(path):
    """Check a JUnit file that we wrote, and return its one suite."""
    root = ElementTree.parse(path).getroot()
    (suite,) = root
    cases = suite.findall("testcase")
    assert root.tag == "testsuites"
    assert set(root.attrib) <= {"name", "time", "tests", "failures", "errors"}
    assert int(suite.get("tests")) == len(cases)
    for counter, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(suite.get(counter)) == len(suite.findall(f"testcase/{tag}"))
    for case in cases:
        assert set(case.attrib) <= {"name", "classname", "time"}
    if SAMPLES:
        _xsd().validate(str(path))
    return suite
