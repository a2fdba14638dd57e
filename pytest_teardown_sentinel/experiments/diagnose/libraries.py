"""Recognises the state of Django and SQLAlchemy, so that answers use their public names."""

from __future__ import annotations

from ...model.state import UNSET, StateItem

_SETTINGS = ["django.conf", ".settings"]
_MEMORY_CACHE = "django.core.cache.backends.locmem"
#: The way from a `scoped_session` to what holds each thread's session.
SESSION_REGISTRY = ".registry.registry"


def is_in_djangos_cache(item: StateItem) -> bool:
    """Return True for a part of the cache that Django keeps in memory."""
    return item.path[:1] == [_MEMORY_CACHE]


def is_an_override_of_settings(item: StateItem) -> bool:
    """Return True for the settings as a whole, which `override_settings` replaces."""
    return item.path == _SETTINGS and item.key == "_wrapped"


def is_a_scoped_session(item: StateItem) -> bool:
    """Return True for the session that SQLAlchemy's `scoped_session` keeps for a thread."""
    is_in_a_registry = "".join(item.path).endswith(SESSION_REGISTRY) and item.key == "value"
    return is_in_a_registry and item.new.endswith("Session")


def put_in_plain_words(item: StateItem) -> None:
    """Rename an item that is a private part of one of these libraries."""
    if is_a_scoped_session(item):
        item.name = "".join(item.path).removesuffix(SESSION_REGISTRY) + "()"
    elif is_in_djangos_cache(item):
        _rename_cache_item(item)


def _rename_cache_item(item: StateItem) -> None:
    """Name the entry, and hide the item's value, which may be just the time at which it expires."""
    is_one_entry = item.kind == "key" and bool(item.key) and len(item.path) > 2
    if not is_one_entry:
        item.name = "Django's cache"
        return
    item.name = f"key {item.key} of Django's cache"
    if item.old != UNSET:
        item.old = "a value"
    if item.new != UNSET:
        item.new = "a value"


def advice_on(item: StateItem) -> str | None:
    """Return how to mend a test that leaves this item, if it is one of these libraries'."""
    if is_a_scoped_session(item):
        return "That scoped_session is still open. Call its remove() after each test."
    if is_in_djangos_cache(item):
        return "Call cache.clear() after each test. Django does not empty its cache between tests."
    if is_an_override_of_settings(item):
        return (
            "An override of the settings is enabled there and never disabled. Use "
            "override_settings in a `with` or as a decorator."
        )
    if item.path == _SETTINGS:
        return "Change it through pytest-django's `settings` fixture, or with override_settings."
    return None
