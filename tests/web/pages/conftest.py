import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require

PATIENCE_MS = 90_000


# Playwright holds an event loop while it lives, so it must end before asynchronous tests start.
@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab in which no script may throw and nothing may break the content security policy."""
    troubles = []
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", troubles.append)
    page.on("console", lambda said: "Security Policy" in said.text and troubles.append(said.text))
    yield page
    page.close()
    assert troubles == []
