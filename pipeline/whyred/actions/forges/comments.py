"""Finding our own comments again."""

from whyred.actions.forges.forge import Forge, ForgeComment, Thread


async def marked_comments(forge: Forge, thread: Thread, marker: str) -> list[ForgeComment]:
    """Return them oldest first. Anyone can copy a marker, so the author counts too."""
    user, comments = await forge.user(), await forge.comments(thread)
    return sorted(each for each in comments if each.author == user and each.body.startswith(marker))


def as_written(text: str) -> str:
    """Undo what forges and browsers do to a text's line ends."""
    return text.replace("\r\n", "\n").strip()
