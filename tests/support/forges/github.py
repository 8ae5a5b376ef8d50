"""A stand-in for GitHub, held to GitHub's OpenAPI description. Subclass it to add routes."""

import time

from tests.support.forges.description import github_description
from tests.support.forges.stand_in import StandIn, refused


class GitHubStandIn(StandIn):
    kind = "github"
    api_path = "/api/v3"

    def __init__(self):
        super().__init__(github_description())
        self.route("GET", "/user", lambda call: {"login": self.user})

    def limit_rate(self, seconds):
        """Refuse the next call, as when the hour's calls are used up."""
        reset = int(time.time()) + seconds
        headers = {
            "x_ratelimit_limit": 5000,
            "x_ratelimit_remaining": 0,
            "x_ratelimit_reset": reset,
        }
        self.fail(lambda: refused(403, "API rate limit exceeded for user ID 1.", **headers))

    def limit_writes(self, seconds=None):
        """Refuse the next POST, by a secondary limit."""
        headers = {"retry_after": seconds} if seconds else {}
        message = "You have exceeded a secondary rate limit."
        self.fail(lambda: refused(403, message, **headers), method="POST")
