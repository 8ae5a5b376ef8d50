"""What an import has sent and left out, and which errors it goes on after."""

from collections import Counter
from collections.abc import Callable

from whyred.actions.actor import ActionError
from whyred.actions.forges.errors import ForgeRefusalError
from whyred.events.errors import WhyredError
from whyred.github.api import is_lasting
from whyred.github.destination import DestinationError
from whyred.github.payloads import Artifact


class ImportTally:
    """`counts` is by kind. Its `errors` are those that a later import may not meet."""

    def __init__(self, artifact_bytes: int, warn: Callable[[str], None]) -> None:
        self.artifact_bytes, self.warn = artifact_bytes, warn
        self.counts: Counter[str] = Counter()

    def can_fetch(self, build: int | str, artifact: Artifact) -> bool:
        if artifact.expired:
            self.counts["expired"] += 1
        elif artifact.size_in_bytes > self.artifact_bytes:
            self.counts["too large"] += 1
            self.warn(f"run {build}: {artifact.name} is larger than --artifact-megabytes")
        else:
            return True
        return False

    def survive(self, place: str, error: WhyredError) -> None:
        """Go on after an error, unless all that follows would meet it too."""
        if is_fatal(error):
            raise error
        self.warn(f"{place}: {error}")
        status = error.status if isinstance(error, ForgeRefusalError) else 0
        may_pass = isinstance(error, ActionError) and (status == 403 or not is_lasting(error))
        self.counts["errors" if may_pass else "expired" if status == 410 else "unreadable"] += 1


def is_fatal(error: WhyredError) -> bool:
    """Return whether the whyred server failed, or GitHub refused the token."""
    is_refused = isinstance(error, ForgeRefusalError) and error.status == 401
    return is_refused or isinstance(error, DestinationError)
