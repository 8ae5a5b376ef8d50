import pytest

from whyred.runner.delivery.masking import Masker


@pytest.mark.parametrize(
    "name",
    ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "db_password", "DEPLOY_KEY", "NEXUS_PSW", "DB_PWD"],
)
def test_a_secret_is_masked(name):
    assert Masker({name: "s3cr.t+1"})("bad login s3cr.t+1!") == "bad login ***!"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/home/ci"),
        ("GIT_AUTHOR_NAME", "Builder"),
        ("TOKENIZERS_CACHE", "/data/cache"),
        ("MAX_NEW_TOKENS", "131072"),
        ("TOKEN_FILE", "/run/token"),
        ("USE_TOKEN", "false"),
    ],
)
def test_ordinary_values_stay(name, value):
    assert Masker({name: value})(f"saw {value}") == f"saw {value}"


def test_a_password_in_any_url_is_masked():
    mask = Masker({"DATABASE": "postgres://ci:hunter22@db/x"})
    assert mask("postgres://ci:hunter22@db/x") == "postgres://ci:***@db/x"


def test_a_key_of_several_lines_is_masked_however_it_is_printed():
    key = "first-line\nsecond-line"
    assert (
        Masker({"SSH_KEY": key})(f"E  first-line\nE  second-line {key!r}") == "E  ***\nE  *** '***'"
    )


def test_a_secret_inside_another_leaves_no_rest():
    assert Masker({"A_TOKEN": "abcdef", "B_TOKEN": "abcdef-ghi"})("abcdef-ghi") == "***"
