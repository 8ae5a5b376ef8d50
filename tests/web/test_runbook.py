"""The runbook as a page."""

import re

from tests.support.monitoring import alert_rules


async def test_every_alert_and_every_link_in_the_page_has_its_heading(gateway):
    page = await (await (await gateway()).get("/runbook")).text()
    anchors = re.findall(r'<h\d id="([^"]+)">', page)
    assert len(anchors) == len(set(anchors))
    assert {rule["annotations"]["runbook_url"].split("#")[1] for rule in alert_rules()} < {*anchors}
    # The rest of the manual is not served, nor written by `whyred configs`.
    links = set(re.findall(r'<a [^>]*href="([^"]+)"', page))
    assert "#whyrednotready" in links
    assert links - {f"#{anchor}" for anchor in anchors} == {"./"}
    assert "<td><code>whyred findings</code></td>" in page
