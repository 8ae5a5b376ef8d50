import pytest

from whyred.events.errors import WhyredError
from whyred.settings import load_settings


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "whyred.toml"
    path.write_bytes(text.encode(encoding))
    return load_settings(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    settings = load(tmp_path, '[history]\r\nwindows = ["15m", "2d"]\r\n', encoding)
    assert settings.history.longest == 2 * 86400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[history]\nwindow = []", "history: unknown key `window`"),
        ('[history]\nwindows = ["1 hour"]', 'history.windows[0]: expected a span like "24h"'),
        ('[history]\nwindows = ["900d"]', "`windows` may reach 400 days"),
        ('[limits]\ntests = "many"', "limits.tests: Expected `int`"),
        ('[[history.host_aliases]]\nmatch = "("\nhost = "x"', "history.host_aliases[0]:"),
        ('[[tokens]]\nscope = "read"\nprojects = ["*"]', "tokens[0]: a token needs"),
        ("[history", "not valid TOML"),
    ],
)
def test_an_error_names_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(WhyredError) as raised:
        load(tmp_path, text)
    assert "whyred.toml" in str(raised.value)
    assert message in str(raised.value)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(WhyredError, match="No such file"):
        load_settings(tmp_path / "absent.toml")


def test_a_project_can_have_its_own_mainline(tmp_path):
    history = load(tmp_path, '[history.project_mainline]\nb = ["stable/*"]').history
    assert history.is_mainline("a", "refs/heads/release-2")
    assert history.is_mainline("b", "stable/1") and history.is_mainline("b", "")
    assert not history.is_mainline("b", "main")


def test_secrets_stay_out_of_the_printed_form(tmp_path):
    text = '[[tokens]]\nscope = "read"\nprojects = ["*"]\nsecret = "0123456789abcdef"'
    assert "0123456789abcdef" not in repr(load(tmp_path, text))
