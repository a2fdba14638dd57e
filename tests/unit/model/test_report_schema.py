"""report.schema.json, which is written by hand, agrees with the report's types."""

import pytest
from formats import SCHEMA

from pytest_teardown_sentinel.model import report

DEFINITIONS = {"Report": SCHEMA, **SCHEMA["$defs"]}
#: The classes whose name is not the one that the schema has published.
CLASS_NAMES = {"CaseAttempt": "Execution", "Entry": "QuarantineEntry"}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_the_schema_documents_every_field(name):
    properties = DEFINITIONS[name]["properties"]
    struct = getattr(report, CLASS_NAMES.get(name, name))
    assert list(properties) == list(struct.FIELDS)
    for field, definition in properties.items():
        assert definition["description"], field
