"""Finds what a user means by a test's name, and tells one that never failed from a misspelt one."""

from __future__ import annotations

import difflib

from ..model import nodeids
from ..model.errors import InputError
from .flakiness import Flakiness, FlakyTeardown, FlakyTest, address_of
from .identity import key_of_id
from .store import Store


def records_named(name: str, result: Flakiness) -> list[FlakyTest | FlakyTeardown]:
    """Return the records for a name in any form that we or a JUnit file give it.

    A function's name stands for all of its parameters, and its file may be left out. The crashes
    that a test is blamed for are among its records.
    """
    key = key_of_id(_with_forward_slashes(name))
    exact = [
        record
        for record in result.records
        if record.key in (name, key) or key_of_id(address_of(record)) == key
    ]
    named = exact or [test for test in result.tests if _is_short_for(key, address_of(test))]
    for fault in result.teardown:
        culprit = (fault.culprit or "").rpartition(" (")[0]
        if "::" in culprit and _is_short_for(key, f"{fault.path}/{culprit}"):
            named.append(fault)
    return named


def never_failed(name: str, store: Store) -> str:
    """Return what to say of a name that has no record. Raise `InputError` if it has never run."""
    key = key_of_id(_with_forward_slashes(name))
    functions = store.functions()
    sets = store.test_sets().values()
    has_run = any(tests.has(form) for tests in sets for form in (key, name))
    if has_run or any(_is_short_for(key, function) for function in functions):
        return "It has run, and never failed."

    problem = f"the history has no test {name}"
    function = nodeids.without_parameters(name)
    names = functions if "::" in name else {nodeids.split(known)[-1] for known in functions}
    if close := difflib.get_close_matches(function, names, n=1):
        problem += f". Did you mean {close[0]}?"
    raise InputError(problem)


def _with_forward_slashes(name: str) -> str:
    """Return a name whose file is as pytest writes it, and not as a shell has completed it."""
    file, separator, rest = name.partition("::")
    return file.replace("\\", "/").removeprefix("./") + separator + rest


def _is_short_for(key: str, nodeid: str) -> bool:
    """Return True if a key is the end of a test's, with its parameters or without them."""
    forms = (nodeid, nodeids.without_parameters(nodeid))
    ending = "." + key.lstrip(".")
    return any(f".{key_of_id(form)}".endswith(ending) for form in forms)
