import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.fleet import troubled_history
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow
REASON = "<b>known</b> & ticketed"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("forms")) as server:
        server.post(troubled_history())
        wait_for(lambda: server.get("findings", kind="host_failing")["findings"])
        yield server


def submit(page, title):
    page.get_by_label("Reason").fill(REASON)
    page.get_by_label("Your name").fill("ada")
    page.get_by_role("button", name=title).click()


@pytest.mark.parametrize(
    ("address", "link", "title", "kind"),
    [
        ("test?suite=ops&test=t4", "Quarantine", "Quarantine", "quarantine"),
        ("test?suite=ops&test=t0", "Keep out of quarantine", "Keep out", "keep_out"),
        ("run?run=run-0", "Correct the cause", "Correct", "correction"),
        ("finding?id=FINDING", "Mute its alert", "Mute", "mute"),
        ("host?host=h2", "Reset after a repair", "Reset", "reset"),
    ],
)
def test_each_overrule_is_made_and_undone_on_the_pages(page, server, address, link, title, kind):
    finding = server.get("findings", kind="host_failing")["findings"][0]["id"]
    page.goto(f"{server.url}/{address.replace('FINDING', finding)}")
    page.get_by_role("link", name=link, exact=True).click()
    if kind == "correction":
        page.get_by_label("Cause").select_option("host")
    submit(page, title)
    expect(page.locator("main li").first).to_contain_text(REASON)
    assert [each["kind"] for each in server.get("overrules")["overrules"]] == [kind]
    page.get_by_role("link", name="Undo").click()
    submit(page, "Undo")
    expect(page.locator("main li").first).to_contain_text("Undone by ada")
    assert server.get("overrules")["overrules"] == []


def test_a_refusal_keeps_what_was_typed(page, server):
    page.goto(f"{server.url}/overrule?action=reset&host=h2&device=9")
    submit(page, "Reset")
    expect(page.get_by_role("alert")).to_contain_text("has no card '9'")
    expect(page.get_by_label("Reason")).to_have_value(REASON)


def test_a_form_on_another_site_changes_nothing(page, server):
    form = f"""<form method=post action="{server.url}/overrule?action=reset&host=h3">
        <input name=reason value=x><input name=author value=y><button>Go</button></form>"""

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(form.encode())

    with HTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        with page.expect_response(lambda each: each.request.method == "POST") as sent:
            page.get_by_role("button").click()
    assert (sent.value.status, server.get("overrules")["overrules"]) == (403, [])
