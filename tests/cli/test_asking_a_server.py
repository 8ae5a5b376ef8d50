"""`whyred findings`, and what `whyred export` refuses."""

import json

import pytest
from click.testing import CliRunner

from tests.support.fleet import FULL_DISK, troubled_history
from tests.support.server import Server
from tests.support.waiting import wait_for
from whyred.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def whyred(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        server.post(troubled_history())
        wait_for(lambda: server.get("findings")["total"] == 2)
        yield lambda *given: CliRunner().invoke(main, [*map(str, given), "--to", server.url])


def test_findings_are_listed_with_their_errors_and_ids(whyred):
    [host] = json.loads(whyred("findings", "--kind", "host_failing", "--json").stdout)
    whyred("mute", host["id"], "--reason", "known", "--author", "ada")
    listed = whyred("findings").stdout
    for words in ("2 open findings", "ops::t0", FULL_DISK, f"muted by ada, id {host['id']}"):
        assert words in listed
    assert listed.count("UTC") == 2
    assert whyred("findings", "--kind", "test_slow").stdout == "No open findings\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("findings", "--kind", "flaky"), "use one of fleet_failing"),
        (("findings", "--project", "q"), "no project 'q': it has p"),
        (("export", "old.csv", "--project", "q"), "no project 'q'"),
        (("export", "old.xlsx"), "must end in .csv or .parquet"),
        (("export", "missing/old.csv"), "missing/old.csv: No such file"),
    ],
)
def test_a_mistake_is_named_and_harms_no_file(whyred, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("kept")
    refused = whyred(*arguments)
    assert refused.exit_code
    assert words in refused.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
