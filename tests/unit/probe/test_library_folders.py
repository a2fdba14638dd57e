"""A library is known as one, by whichever path it is named."""

import sys

import pytest

from pytest_teardown_sentinel.probe.library_folders import find_sources

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")


def test_a_shared_library_behind_a_link_is_installed(tmp_path, monkeypatch):
    packages = tmp_path / "disk/env/site-packages"
    packages.mkdir(parents=True)
    (tmp_path / "env").symlink_to(packages.parent)
    monkeypatch.syspath_prepend(tmp_path / "env/site-packages")

    sources = find_sources(str(tmp_path / "project"))
    assert sources.is_installed(str(tmp_path / "env/site-packages/numpy/__init__.py"))
    assert sources.is_installed(str(packages / "numpy.libs/libopenblas.so"))


def test_a_link_to_the_project_does_not_make_it_a_library(tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "shop-1.0.dist-info").mkdir(parents=True)
    (tmp_path / "link").symlink_to(project)
    monkeypatch.syspath_prepend(tmp_path / "link")

    assert find_sources(str(project)).is_users(str(project / "test_shop.py"))
