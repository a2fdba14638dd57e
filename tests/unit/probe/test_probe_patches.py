"""Patches are made and taken back, and a module can be patched as it is imported."""

import contextlib
import functools
import importlib
import math
import pickle
import sys
import types

import pytest

from pytest_teardown_sentinel.probe import private
from pytest_teardown_sentinel.probe.import_patcher import ImportPatcher
from pytest_teardown_sentinel.probe.patches import Patches


@pytest.fixture
def patches():
    made = Patches()
    yield made
    made.undo()


@pytest.fixture
def patcher():
    made = ImportPatcher(contextlib.nullcontext())
    yield made
    made.close()


@pytest.fixture
def module_name(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    yield "imported_late"
    sys.modules.pop("imported_late", None)


def test_undo_goes_back_through_several_replacements(patches):
    target = types.SimpleNamespace(value="original")
    patches.replace(target, "value", "first")
    patches.replace(target, "value", "second")
    patches.undo()
    assert target.value == "original"


def test_undo_leaves_what_someone_else_has_set_since(patches):
    target = types.SimpleNamespace(value="original")
    patches.replace(target, "value", "ours")
    target.value = "theirs"
    patches.undo()
    assert target.value == "theirs"


def test_undo_lets_a_class_inherit_again(patches):
    class Base:
        value = "inherited"

    class Derived(Base):
        pass

    patches.add(Derived, "value", "ours")
    patches.undo()
    assert "value" not in vars(Derived)


def test_a_replaced_builtin_passes_for_the_original(patches):
    original_repr = repr(math.cosh)
    patches.replace_builtin(math, "cosh", lambda *args: args)

    class Holder:
        function = math.cosh

    assert repr(math.cosh) == original_repr
    assert pickle.loads(pickle.dumps(math.cosh)) is math.cosh
    assert Holder().function(1) == (1,)


def test_an_emptied_partial_no_longer_calls_its_function():
    calls = []
    hook = functools.partial(calls.append, "called")
    private.empty_partial(hook)
    hook()
    assert calls == []


def test_a_loaded_module_is_patched_at_once(patcher):
    seen = []
    patcher.patch("math", seen.append)
    assert seen == [math]
    assert patcher not in sys.meta_path


def test_a_module_is_patched_after_it_has_run(patcher, module_name):
    seen = []
    patcher.patch(module_name, lambda module: seen.append(module.value))
    assert module_name not in sys.modules
    importlib.import_module(module_name)
    assert seen == [1]


def test_a_patched_module_keeps_its_own_loader(patcher, module_name):
    patcher.patch(module_name, lambda module: None)
    module = importlib.import_module(module_name)
    assert isinstance(module.__loader__, importlib.machinery.SourceFileLoader)
    assert module.__spec__.loader is module.__loader__


def test_two_patchers_can_wait_for_one_module(patcher, module_name):
    seen = []
    patcher.patch(module_name, lambda module: seen.append("outer"))
    with contextlib.closing(ImportPatcher(contextlib.nullcontext())) as inner:
        inner.patch(module_name, lambda module: seen.append("inner"))
        importlib.import_module(module_name)
    assert set(seen) == {"outer", "inner"}


def test_a_closed_patcher_patches_nothing(patcher, module_name):
    seen = []
    patcher.patch(module_name, seen.append)
    patcher.close()
    importlib.import_module(module_name)
    assert seen == []
