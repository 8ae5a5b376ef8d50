"""What the pages say of machines that are drained or on probation."""

import re
import time

from tests.support.draining import act, runs_on


async def text_of(fleet, page, **query):
    response = await fleet.client.get(page, params={"project": "p", **query})
    assert response.status == 200
    return " ".join(re.sub("<[^>]*>", " ", await response.text()).split())


async def test_a_drain_and_then_the_probation_are_shown(fleet, commands):
    await fleet.sicken("h3")
    assert "To drain 1 h3 sick since" in await text_of(fleet, "/")
    await act(*fleet.start(commands.table))
    assert re.search(r"To drain 1 h3 drained [^R]+ Reset", await text_of(fleet, "/"))
    await fleet.post("reset", host="h3")
    await fleet.send(runs_on(["h3", "h3"], time.time() + 1))
    overview = await text_of(fleet, "/")
    assert "To drain Nothing." in overview
    assert "On probation 1 h3 2 of 20 clean runs" in overview
    assert "On probation: 2 of 20 clean runs" in await text_of(fleet, "/host", host="h3")
