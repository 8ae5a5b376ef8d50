"""The welcome page's commands, pasted into a shell."""

import os
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.programs import require
from tests.support.server import Server
from tools.stack import WHYRED

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-this-test"
AWKWARD = "acme/it's $HOME `ops`"


def tokens(scope, project):
    return f'[[tokens]]\nscope = {scope}\nprojects = ["{project}"]\nsecret = "{TOKEN}"\n'


def paste(page, command, folder):
    script = "\n".join(page.locator(each).inner_text() for each in ("#exports", command))
    path = os.pathsep.join([str(Path(WHYRED[0]).parent), str(require("curl").parent), os.defpath])
    variables = {"PATH": path, "HOME": str(folder), "WHYRED_TOKEN": TOKEN}
    subprocess.run(["sh", "-ec", script], check=True, cwd=folder, env=variables)


@pytest.mark.parametrize(
    ("project", "command"),
    [("", "#by-hand"), (AWKWARD, "#by-hand"), (AWKWARD, "#pytest"), (AWKWARD, "#send")],
)
def test_each_command_gives_a_first_result(tmp_path, browser, project, command):
    (tmp_path / "test_one.py").write_text("def test_one(): assert 1 + 1 == 2")
    (tmp_path / "junit.xml").write_text('<testsuite name="s"><testcase name="t"/></testsuite>')
    settings = tokens(["read", "write"], project) if project else ""
    login = {"username": "anyone", "password": TOKEN}
    with (
        Server(tmp_path / "server", settings=settings) as server,
        browser.new_page(http_credentials=login) as page,
    ):
        page.goto(server.url)
        expect(page.locator("h1")).to_have_text("No results yet")
        assert ("WHYRED_TOKEN" in page.locator("main").inner_text()) == bool(project)
        paste(page, command, tmp_path)
        expect(page.locator("main")).to_contain_text("1 result from 1 test on 1 host")


def test_a_reader_is_told_that_the_token_cannot_send(tmp_path):
    settings = tokens('"read"', "ops") + '[alerting]\nurl = "https://ci.example.com/whyred/"\n'
    with Server(tmp_path, settings=settings, token=TOKEN) as server:
        html = server.request("/").text
    assert 'a token that may write to <span class="name">ops</span>' in html
    assert "WHYRED_URL=https://ci.example.com/whyred\n" in html
