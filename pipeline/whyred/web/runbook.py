"""`GET /runbook`: the page that alerts link to."""

import re
from functools import cache
from itertools import pairwise

from aiohttp import web
from markdown_it import MarkdownIt
from markupsafe import Markup

from whyred.shipped import RUNBOOK, shipped_files
from whyred.web.access import RUNBOOK_PATH
from whyred.web.pages.rendering import STATIC, render

routes = web.RouteTableDef()


@routes.get(RUNBOOK_PATH)
async def runbook(_request: web.Request) -> web.Response:
    return web.Response(text=_page(), content_type="text/html")


@cache
def _page() -> str:
    """It needs no token, so it has its styles within it, and says nothing of any project."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(shipped_files()[RUNBOOK].read_text("utf-8"))
    sections = []
    for heading, title in pairwise(tokens):
        if heading.type == "heading_open":
            # As forges make them, so that one anchor suits this page and a published copy.
            anchor = re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-")
            heading.attrSet("id", anchor)
            if heading.tag == "h2":
                sections.append((title.content, anchor))
    return render(
        "runbook",
        styles=Markup((STATIC / "base.css").read_text("utf-8")),
        sections=sections,
        text=Markup(markdown.renderer.render(tokens, markdown.options, {})),
    )
