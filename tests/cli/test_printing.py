"""Users' text stays text in terminals, CI logs and Markdown."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.answers import HOSTILE, ask, raise_finding, whole_run
from tests.support.causes import failure, judged
from whyred.events.text import printable
from whyred.printing.document import Document, DocumentSection, Item
from whyred.printing.explanations import explain_change, explain_run
from whyred.printing.markdown import to_markdown
from whyred.printing.terminal import print_text

SERVER = "https://whyred.example"
MARKUP = [*"`*_[]()<>&|~\\#!-+=:/@.1a \n\t$", "```", "1. ", "<b>", "&amp;", "http://a.b", "---"]


def saying(text, items=1):
    item = Item(text, text, [text], text, f"{SERVER}/test?test=a")
    return Document(text, "bad", [text], [DocumentSection(text, [item] * items, items)], [text])


def tokens(markdown):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [token for block in blocks for token in [block, *(block.children or [])]]


def structure(markdown):
    return [(t.type, t.attrGet("href")) for t in tokens(markdown) if t.type != "text"]


@given(st.lists(st.sampled_from(MARKUP), min_size=1).map("".join).filter(str.strip))
def test_no_text_changes_the_structure_of_markdown(text):
    assert structure(to_markdown(saying(text))) == structure(to_markdown(saying("plain")))


def test_markdown_shows_hostile_text_and_notifies_nobody():
    found = tokens(to_markdown(saying(HOSTILE)))
    assert {t.content for t in found if t.type == "code_inline"} == {printable(HOSTILE)}
    prose = [t.content for t in found if t.type == "text"]
    assert printable(HOSTILE) in [text.replace("\u2060", "") for text in prose]
    assert not re.search(r"[@#]\w", "".join(prose))


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    markdown = to_markdown(saying("*" * 5000, items=200))
    shown = markdown.count("\n- [")
    assert len(markdown) < 65_536
    assert 0 < shown < 200
    assert f"- and {200 - shown} more" in markdown


@pytest.mark.parametrize("text", [HOSTILE, "  ::error::[red]"])
def test_text_cannot_steer_a_terminal_or_a_ci_log(text, capsys):
    print_text(saying(text))
    printed = capsys.readouterr().out
    assert "[red]" in printed
    assert not re.search(r"[\x1b\x07\u202e]|##vso\[|^\s*::", printed, re.MULTILINE)


def test_failures_that_are_alike_share_their_reason(capsys):
    events = whole_run(
        *(failure("host", test=f"test_{n}") for n in range(8)), failure("change"), change="7"
    )
    print_text(explain_run(ask(judged(events), "run", run="1"), SERVER))
    printed = capsys.readouterr().out
    assert printed.index("Caused by the change (1)") < printed.index("Caused by a machine (8)")
    assert printed.count("failed tests that pass on other hosts") == 1
    assert "and 3 more" in printed


def test_a_change_shows_its_tolerances():
    project = judged(whole_run(change="7"))
    for kind in ("tolerance_tight", "tolerance_loosened"):
        raise_finding(project, kind, evidence={"change": "7"}, test="t", measurement="error")
    markdown = to_markdown(explain_change(ask(project, "change", change=7), SERVER))
    assert "tolerance tight, measurement error" in markdown
    assert "tolerance loosened, measurement error" in markdown
