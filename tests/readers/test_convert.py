"""`whyred convert`, and through it the options and messages of every command that reads files."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support.reading import RECORDED, WRITTEN, recorded_text
from tools.stack import WHYRED
from whyred.cli import main

TAP = "1..1\nok 1 - adds\n"


def _convert(*arguments, **settings):
    return CliRunner().invoke(
        main, ["convert", *map(str, arguments)], catch_exceptions=False, **settings
    )


def test_its_output_converts_to_itself():
    first = _convert(RECORDED / "go", WRITTEN)
    assert (first.exit_code, first.stderr) == (0, "")
    assert _convert("-", input=first.stdout).stdout == first.stdout != ""


def test_flags_and_variables_fill_the_event():
    flags = "- --run 7 --devices 4,5 --job-url u --time 2001-09-09T09:46:40 --timezone +08:00"
    variables = {"WHYRED_PROJECT": "shop", "WHYRED_LABEL": "os=Rocky 9,a=b", "WHYRED_URL": "server"}
    assert json.loads(_convert(*flags.split(), input=TAP, env=variables).stdout) == {
        "project": "shop",
        "run": "7",
        "test": "adds",
        "host": "unknown",
        "outcome": "pass",
        "time": 1e9,
        "devices": ["4", "5"],
        "url": "u",
        "labels": {"os": "Rocky 9", "a": "b"},
    }


@pytest.mark.parametrize(
    "flags",
    [
        ["--timezone", "Mars/Base"],
        ["--timezone", "+99:00"],
        ["--encoding", "klingon"],
        ["--encoding", "idna"],
        ["--encoding", "base64"],
        ["--time", "soon"],
        ["--time", "2999-01-01"],
        ["--column", "colour=red"],
        ["--label", "bare"],
        ["--run", "x" * 5000],
    ],
)
def test_a_bad_option_is_wrong_usage(flags):
    result = _convert("-", *flags, input=TAP)
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_guessed_encoding_is_named_and_the_option_settles_it():
    table = "test,status\nzażółć,pass\n".encode("cp1250")
    guessed = _convert("-", input=table)
    assert guessed.exit_code == 0
    assert "windows-1252: give --encoding" in guessed.stderr
    given = _convert("-", "--encoding", "windows-1250", input=table)
    assert (json.loads(given.stdout)["test"], given.stderr) == ("zażółć", "")


def test_plain_text_loads_no_library_that_it_does_not_need():
    script = (
        "import sys; from whyred.cli import main\n"
        "main(['convert', sys.argv[1]], standalone_mode=False)"
    )
    command = [sys.executable, "-X", "importtime", "-c", script, WRITTEN / "events.jsonl"]
    imports = subprocess.run(command, capture_output=True, check=True).stderr
    assert b"whyred.readers.decoding" in imports
    assert b"charset_normalizer" not in imports
    assert b"protobuf" not in imports


def test_a_report_cut_short_gives_results_a_warning_and_status_1():
    result = _convert("-", input=recorded_text("cpp/gtest.xml")[:-200])
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 5)
    assert result.stderr.startswith("whyred: warning: stdin:")


def test_problems_are_bounded_and_cannot_steer_the_terminal(tmp_path):
    path = tmp_path / "\x1b[2Jresults.csv"
    path.write_text("test,status\n" + "a,maybe\n" * 80)
    result = _convert(path)
    assert result.exit_code == 1
    assert "\x1b" not in result.stderr
    assert result.stderr.splitlines()[50:] == ["whyred: 30 more errors are not shown"]


@pytest.mark.slow
def test_a_big_file_shows_a_progress_bar_only_on_a_terminal(tmp_path):
    pty = pytest.importorskip("pty")
    path = tmp_path / "big.log"
    path.write_text(("compiling " * 100 + "\n") * 5000 + TAP)
    command = [*WHYRED, "convert", path]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    environment = {"TERM": "xterm", "PATH": os.environ["PATH"]}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as child:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while piece := file.read(4096):
                shown += piece
        assert json.loads(child.stdout.read())["test"] == "adds"
    assert b"Reading" in shown
    assert b"100%" in shown
