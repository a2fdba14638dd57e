"""Which parts of a command line are taken for secrets."""

import pytest

from pytest_teardown_sentinel.system.secrets import masked_args


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        ("--db-url=pg://app:p@ss/w0rd@db/x", "--db-url=pg://app:***@db/x"),
        ("--password hunter2 --region eu", "--password *** --region eu"),
        ("--api-token=abc -k token", "--api-token=*** -k token"),
        ("-o db_password=abc --env=AWS_SECRET=x", "-o db_password=*** --env=AWS_SECRET=***"),
        ("--url=https://h/?a=1&access_token=abc&b=2", "--url=https://h/?a=1&access_token=***&b=2"),
        ("mysql -uroot -phunter2", "mysql -uroot -p***"),
    ],
)
def test_a_secret_is_masked(line, masked):
    assert masked_args(line.split()) == masked.split()


def test_options_that_only_sound_secret_are_kept():
    args = ["--no-auth", "tests", "--token-file=a", "--max-tokens=5", "-p", "no:x", "--bypass", "1"]
    assert masked_args(args) == args
