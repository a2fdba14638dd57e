"""Damages a file's content in a way that a seed decides."""

import json
import os

#: How many damaged inputs a test tries. Set the variable for a longer search.
ROUNDS = int(os.environ.get("SENTINEL_FUZZ_ROUNDS", "150"))
ODD_VALUES = [None, True, -1, 0, 2**63, 1e308, "", "\0\ud800<", "x" * 5000, [], [[]], {}, {"e": 1}]


def damage(chance, data):
    """Return the data with bytes cut, changed or repeated, or as valid JSON with odd values in it.

    `chance` is a `random.Random`. Odd values are the more common, since they get past the parser.
    """
    if chance.random() < 0.6:
        documents = _json_documents(data)
        if documents:
            return _with_odd_values(chance, documents)
    start = chance.randrange(len(data))
    end = start + chance.choice([1, 5, 100, len(data)])
    replacement = chance.choice([b"", chance.randbytes(3), data[start:end] * 3])
    return data[:start] + replacement + data[end:]


def _json_documents(data):
    """Return the values in one indented JSON object or in JSON lines, and none for other data."""
    try:
        if data.startswith(b"{\n"):
            return [json.loads(data)]
        return [json.loads(line) for line in data.splitlines()]
    except ValueError:
        return []


def _with_odd_values(chance, documents):
    for _ in range(1 + len(documents) // 10):
        _replace_something(chance, chance.choice(documents))
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def _replace_something(chance, container):
    """Put an odd value somewhere in a dict or a list, usually deep inside."""
    if isinstance(container, dict):
        key = chance.choice(list(container))
    else:
        key = chance.choice(range(len(container)))
    value = container[key]
    has_parts = isinstance(value, dict | list) and len(value) > 0
    if has_parts and chance.random() < 0.85:
        _replace_something(chance, value)
    else:
        container[key] = chance.choice(ODD_VALUES)
