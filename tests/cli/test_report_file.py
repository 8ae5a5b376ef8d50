"""The file of `whyred report --html`: when it is written, and what it holds."""

import json
import re

import pytest

from tests.cli.test_report import report
from tests.support.events import START, lines, result
from tests.support.shared import shared
from whyred.events.times import DAY, HOUR
from whyred.web.pages import single_file


def write(path, events):
    path.write_bytes(b"\n".join(lines(events)) + b"\n")
    return path


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.html").write_text("old")
    return path


@pytest.mark.parametrize("content", [None, "", "no results here", '{"test": 1}\n'])
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_old_file_is_kept_when_nothing_was_read(tmp_path, old, content, options):
    if content is not None:
        (tmp_path / "input").write_text(content)
    done = report(tmp_path / "input", "--html", old, *options)
    assert (done.exit_code, old.read_text()) == (1, "old")
    assert "was not written" in done.stderr
    assert json.loads(done.stdout)["unreadable"] if options else not done.stdout


def test_the_old_file_is_kept_when_writing_fails(tmp_path, old, monkeypatch):
    def fail_midway(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    events = write(tmp_path / "events.jsonl", [result()])
    monkeypatch.setattr(type(old), "write_text", fail_midway)
    assert "No space left" in report(events, "--html", old).stderr
    assert (old.read_text(), set(tmp_path.iterdir())) == ("old", {old, events})


def test_a_link_and_the_mode_outlive_the_replacement(tmp_path, old):
    old.chmod(0o640)
    (link := tmp_path / "link.html").symlink_to(old)
    assert report(write(tmp_path / "events.jsonl", [result()]), "--html", link).exit_code == 0
    assert (link.is_symlink(), old.stat().st_mode & 0o777) == (True, 0o640)
    assert "whyred report" in old.read_text()
    assert "could not be read" not in old.read_text()


def test_partly_unreadable_input_is_told_in_the_text_and_on_every_page(tmp_path, old):
    done = report(write(tmp_path / "events.jsonl", [result()]), tmp_path / "missing", "--html", old)
    assert (done.exit_code, "could not be read" in done.stdout) == (1, True)
    html = old.read_text()
    assert html.count("could not be read") == html.count('class="sheet"') > 5


def test_a_full_file_keeps_its_bound_and_counts_what_it_leaves_out(tmp_path, old, monkeypatch):
    events = [
        result(run=f"r{n}", test=f"t{n % 3}", outcome="fail", time=START + n * HOUR)
        for n in range(200)
    ]
    events.append(result(run="ancient", outcome="fail", time=START - 40 * DAY))
    monkeypatch.setattr(single_file, "MOST_BYTES", 400_000)
    report(write(tmp_path / "events.jsonl", events), "--html", old)
    html = old.read_text()
    assert 300_000 < old.stat().st_size <= 400_000
    sheets = re.findall(r'class="sheet" id="([^"]+)"', html)
    assert set(re.findall(r'href="#([^"]+)"', html)) <= set(sheets)
    held = sum("-run-" in sheet for sheet in sheets)
    assert held > 10
    assert f"The pages of {200 - held} runs" in html
    assert "1 failure from before the longest window" in html
    assert 'href="#left-out" rel="next"' in html


def test_every_run_of_the_sample_gate_log_is_already_broken(old):
    report(shared("samples/gate-log.txt"), "--html", old)
    assert old.read_text().count("Red: already broken.") == 66
    assert not re.search("Run it again|Wait for it", old.read_text())
