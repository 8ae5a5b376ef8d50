"""`whyred configs`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.monitoring import alert_rules, run_tool
from tools.stack import ROOT
from whyred.cli import main


def configs(*arguments):
    return CliRunner().invoke(main, ["configs", *map(str, arguments)])


def files(root, *folders):
    paths = [path for folder in folders for path in (root / folder).rglob("*") if path.is_file()]
    return {path.relative_to(root): path.read_bytes() for path in paths}


def test_it_writes_the_files_of_the_checkout(tmp_path):
    assert configs(tmp_path / "new").exit_code == 0
    written = files(tmp_path / "new", "prometheus", "grafana")
    assert Path("prometheus/rules/findings.yml") in written
    assert written.items() <= files(ROOT, "prometheus", "grafana").items()
    assert (tmp_path / "new" / "docs" / "runbook.md").is_file()
    assert configs(tmp_path / "new").exit_code == 0


def test_an_edited_file_is_replaced_only_by_force(tmp_path):
    edited = tmp_path / "prometheus" / "alertmanager.yml"
    edited.parent.mkdir()
    edited.write_text("mine")
    refused = configs(tmp_path)
    assert refused.exit_code == 1
    assert f"{edited} is there and differs" in refused.output
    assert list(files(tmp_path, ".").values()) == [b"mine"]
    assert configs(tmp_path, "--force").exit_code == 0
    assert edited.read_text() != "mine"


def test_a_folder_that_cannot_be_made_gives_one_line(tmp_path):
    (tmp_path / "file").touch()
    refused = configs(tmp_path / "file" / "under")
    assert refused.exit_code == 1
    assert refused.output.startswith(f"whyred: {tmp_path}/file/under")


@pytest.mark.parametrize("url", ["wiki/runbook", "https://wiki.test/a b", "https://wiki.test/#top"])
def test_a_runbook_url_must_be_one(tmp_path, url):
    assert configs(tmp_path, "--runbook-url", url).exit_code == 2


@pytest.mark.slow
def test_alerts_link_to_a_published_runbook(tmp_path):
    assert configs(tmp_path, "--runbook-url", "https://wiki.test/ci's?page=1").exit_code == 0
    rules = b"".join(files(tmp_path, "prometheus/rules").values())
    assert rules.count(b"runbook_url: 'https://wiki.test/ci''s?page=1#whyred") == len(alert_rules())
    run_tool("promtool", "check", "config", tmp_path / "prometheus" / "prometheus.yml")
    run_tool("amtool", "check-config", tmp_path / "prometheus" / "alertmanager.yml")
