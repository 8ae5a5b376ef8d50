"""A proxy in front of real Gitea, which gives it a stand-in's faults and its list of calls."""

import aiohttp
from aiohttp import web

from tests.support.forges.stand_in import Logged, StandIn, refused


class GiteaRelay(StandIn):
    """Its other attributes are the repository's. Gitea's links to next pages bypass it."""

    def __init__(self, repository):
        super().__init__(None)
        self._behind = repository
        self.repository, self.token = repository.repository, repository.token
        self.app.router.add_route("*", "/{rest:.*}", self._relay)

    def __getattr__(self, name):
        return getattr(self._behind, name)

    def limit_rate(self, seconds):
        """Gitea has no limit of its own, but a proxy may."""
        self.fail(lambda: refused(429, "Too Many Requests", retry_after=seconds))

    def limit_writes(self):
        self.fail(lambda: refused(429, "Too Many Requests"), method="POST")

    async def _relay(self, request):
        if (fault := self._take_fault(request)) and fault[1]:
            return fault[1]()
        url, body = self._behind.url + request.raw_path, await request.read()
        headers = _only(request.headers, "Authorization", "Content-Type")
        async with aiohttp.request(request.method, url, data=body, headers=headers) as reply:
            body, headers = await reply.read(), _only(reply.headers, "Content-Type", "Link")
        self.calls.append(Logged(request.method, request.path, reply.status))
        if fault:
            request.transport.abort()
        return web.Response(status=reply.status, body=body, headers=headers)


def _only(headers, *names):
    return {name: headers[name] for name in names if name in headers}
