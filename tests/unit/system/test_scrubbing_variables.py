"""Which variables are taken for secrets, and in which forms their values are hidden."""

import json

import pytest

from pytest_teardown_sentinel.system import secrets

TOKEN = "kqZrWvTnXbYhLmPcJdFgAsDeRtUiOpQw"


@pytest.fixture(autouse=True)
def _forget_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._Known())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMIK7MDENG+bPxRfiCYEXAMPLEKEY0"),
        ("AWS_SECRET_ACCESS_KEY", "/Jalr/UtnFEMIK7MDENG+bPxRfiCYEXAMPLEKEY0"),
        ("DEPLOY_TOKEN_2", TOKEN),
    ],
)
def test_a_secret_is_hidden(name, value):
    secrets.learn_variable(name, value)
    assert secrets.scrub(f"got {value}.") == "got ***."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSH_KEY", "/home/ada/missing.pem"),
        ("SSH_KEY", "/usr/local/missing"),
        ("TOKEN_URL", "https://login.invalid/"),
        ("REGION", "eu-central-1"),
    ],
)
def test_a_path_a_url_or_an_ordinary_variable_is_shown(name, value):
    secrets.learn_variable(name, value)
    assert secrets.scrub(f"got {value}.") == f"got {value}."


def test_a_key_of_several_lines_in_a_traceback():
    secrets.learn_variable("SIGNING_KEY", f"-----BEGIN KEY-----\n{TOKEN}\nPemB2222Ab\n")
    assert secrets.scrub(f"E   - {TOKEN}\nE   - PemB2222Ab") == "E   - ***\nE   - ***"


def test_a_secret_that_pytest_or_json_has_escaped():
    password = 'Odd7P\xe4ss"99'
    secrets.learn_variable("DB_PASSWORD", password)
    assert secrets.scrub_id('test_a[Odd7P\\xe4ss"99]') == "test_a[***DB_PASSWORD]"
    assert secrets.scrub(json.dumps([password])) == '["***"]'


def test_a_secret_that_is_nearly_whole():
    secrets.learn_variable("SHOP_TOKEN", TOKEN)
    assert secrets.scrub(json.dumps([TOKEN[:-1]])) == '["***"]'
