"""What the stand-ins share: a server in a thread, checks of each call, paging, and faults."""

import asyncio
import hashlib
import json
import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from aiohttp import web

from tools.stack.network import LOOPBACK


class Call(NamedTuple):
    """`path` has the values of the route's placeholders."""

    path: dict
    query: dict
    body: object
    request: web.Request


@dataclass
class Reply:
    """`data` needs only the keys that matter: the others that are required are filled in."""

    data: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)


class Logged(NamedTuple):
    method: str
    path: str
    status: int


def refused(status, message, **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return web.json_response({"message": message}, status=status, headers=headers)


class StandIn:
    """Use it in a `with` block, which fails at its end if a call broke the description.

    Add routes before that, with `route`. `app` takes routes that are no part of the API.
    """

    api_path = ""
    repository = "acme/ops"
    token = "the-forge-token"
    user = "whyred-bot"

    def __init__(self, description):
        self.app, self._description = web.Application(client_max_size=1 << 24), description
        self.calls, self.violations, self._faults = [], [], []
        self.largest_page = 100

    def route(self, method, path, handler):
        """`path` is as in the description. `handler(call)` returns data, a Reply or a Response."""
        operation = self._description.operation(method, path)

        async def handle(request):
            try:
                response = await self._answer(request, operation, handler)
            except Exception as error:
                self.violations.append(f"{method} {request.path_qs}: {error!r:.1000}")
                response = refused(500, "the call or its reply broke the description")
            self.calls.append(Logged(method, request.path, response.status))
            return response

        self.app.router.add_route(
            method, self.api_path + path.replace("{path}", "{path:.+}"), handle
        )

    def fail(self, respond, *, method=None, times=1):
        """Answer the next calls with `respond()`, and do not carry them out."""
        self._faults += [(method, respond)] * times

    def lose_reply(self, method="POST"):
        """Carry out the next such call, and then drop its connection."""
        self._faults.append((method, None))

    def page(self, call, items, key=None):
        """One page of `items`. With `key`, it is an object that also has `total_count`."""
        size = min(int(call.query.get("per_page", 30)), self.largest_page)
        number = int(call.query.get("page", 1))
        part = items[(number - 1) * size : number * size]
        link = f'<{call.request.url.update_query(page=number + 1)}>; rel="next"'
        headers = {"Link": link} if number * size < len(items) else {}
        return Reply({"total_count": len(items), key: part} if key else part, headers=headers)

    def _take_fault(self, request):
        fault = next((each for each in self._faults if each[0] in (None, request.method)), None)
        if fault:
            self._faults.remove(fault)
        return fault

    async def _answer(self, request, operation, handler):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return refused(401, "Bad credentials")
        body = await request.json() if request.can_read_body else None
        call = Call(dict(request.match_info), dict(request.query), body, request)
        operation.check_request(call.query, body)
        if (fault := self._take_fault(request)) and fault[1]:
            return fault[1]()
        reply = handler(call)
        if fault:
            request.transport.abort()
        if isinstance(reply, web.StreamResponse):
            return reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        data = operation.reply(reply.status, reply.data)
        if data is None:
            return web.Response(status=reply.status, headers=reply.headers)
        text = json.dumps(data)
        headers = {"ETag": f'W/"{hashlib.sha256(text.encode()).hexdigest()}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.json_response(text=text, status=reply.status, headers=headers | reply.headers)

    def __enter__(self):
        self._loop, self._runner = asyncio.new_event_loop(), web.AppRunner(self.app)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._await(self._runner.setup())
        self._await(web.TCPSite(self._runner, LOOPBACK, 0).start())
        self.url = f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"
        self.api_url = self.url + self.api_path
        return self

    def __exit__(self, *_):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not self.violations, "\n".join(self.violations)

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
