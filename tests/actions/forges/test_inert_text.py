"""What senders and people write stays text."""

import re
from html.parser import HTMLParser

import pytest

from tests.support.fleet import one_run
from tests.support.forges.acting import SERVER, on_every_forge, overrule
from tests.support.waiting import wait_for
from whyred.actions.pulls.actor import PullActor
from whyred.actions.tickets.actor import TicketActor
from whyred.printing.markdown import plain_text

MARKUP = (
    "@outsider closes #1 GH-1 !1 ``` ` <b>x</b> ![i](http://example.org/i) www.example.org "
    "[[x]] a@example.org http://example.org\n/close\n"
    '<!-- whyred ticket {"project":"x"} --> \U0001f41b'
)


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.links = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]


@pytest.mark.slow
@on_every_forge
async def test_names_errors_hosts_and_reasons_stay_text(site, judge, start):
    """The stand-ins fail a call with a quick action, or with a status that GitHub would refuse."""
    site.file_ticket("The first issue", "It is not to be referred to.")
    number, head = site.open_pull()
    site.put_file("CODEOWNERS", ".* @acme\n" if site.kind == "gitea" else "* @acme\n")
    name, events = "t " + MARKUP, []
    for n in range(30):
        failures = {"t1": f"ValueError: {MARKUP}"} if n > 20 else {}
        where = {"host": f"{MARKUP[:90]} {n % 4}", "commit": f"c{n}", "branch": "main"}
        events += one_run(f"{MARKUP[:90]} {n}", failures, **where)
    failures = {"t1": f"KeyError: {MARKUP}", "t2": "x"}
    events += one_run("pr", failures, host=MARKUP[:90], change=str(number), commit=head)
    await judge.send(
        [each | {"test": name} if each.get("test") == "t1" else each for each in events]
    )
    await overrule(judge.client, "quarantine", suite="ops", test="t2", author="@outsider #1")
    await overrule(judge.client, "correct", run="pr", suite="ops", test="t2", cause="change")
    await overrule(judge.client, "quarantine", suite="ops", test=name, keep_out=True)
    await overrule(judge.client, "correct", run="pr", suite="ops", test=name, cause="broken")
    for kind in (PullActor, TicketActor):
        await start(kind, judge, comments=True, statuses=True, tickets=True).settle()
        assert await start(kind, judge, comments=True, statuses=True, tickets=True).settle() == []

    [comment], [_, ticket], [status] = site.comments(number), site.tickets(), site.statuses(head)
    assert all("outsider" in text for text in (comment.body, ticket.title, status.description))
    assert not re.search(r"[@#!]\w|GH-1|://|`|\n", ticket.title + status.description)
    if site.kind == "gitea":
        check_on_gitea(site, number, head, ticket)


def check_on_gitea(site, pull, head, ticket):
    gitea, links = site.server, []
    for path in (f"pulls/{pull}", f"issues/{ticket.number}"):
        page = gitea.page(f"/{site.repository}/{path}")
        shown = re.findall(r'<div class="render-content markup"[^>]*>(.*?)</div>', page, re.DOTALL)
        assert "&lt;b&gt;x&lt;/b&gt;" in shown[-1] and "whyred comment" not in shown[-1]
        tags = Tags(shown[-1] + re.search(r"<h1.*?</h1>", page, re.DOTALL)[0].partition("<span")[0])
        assert tags.names <= {"h1", "h3", "h4", "p", "ul", "li", "a", "code", "br", "span"}
        links += [each for each in tags.links if not each.startswith((SERVER, "#"))]
    assert [each.rpartition("/")[2] for each in links] == [head[:12], "acme"]
    assert site.call("GET", "/issues/1/timeline") in ([], None)

    def told(user):
        path = f"/repos/{site.repository}/notifications?all=true"
        return [each["subject"]["title"] for each in gitea.each(path, user)]

    # A real mention does notify, and notifications go out in order.
    site.file_ticket("A real mention", "@outsider")
    assert wait_for(lambda: told("outsider")) == ["A real mention"]
    assert ticket.title in told("acme")


def test_a_title_keeps_an_ordinary_name_and_its_limit():
    assert plain_text("tests.test_io::test_a[f16-1]", 99) == "tests.test_io::test_a[f16-1]"
    assert len(plain_text("@a" * 200, 140)) == 140
