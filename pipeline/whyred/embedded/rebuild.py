"""Computing a data folder's state again from the raw results in its log."""

from contextlib import closing
from pathlib import Path

from whyred.embedded.database import FILE_NAME, Database
from whyred.embedded.engine import Engine
from whyred.events.errors import WhyredError
from whyred.settings import Settings


def rebuild(folder: Path, settings: Settings) -> int:
    """Returns the number of results. If it is cut short, the next start finishes the work."""
    if not (folder / FILE_NAME).is_file():
        raise WhyredError(f"{folder} is not a data folder: it has no {FILE_NAME}")
    engine = Engine(settings)
    with closing(Database(folder)) as database:
        database.forget_state()
        engine.recover(database)
        database.save(engine.checkpoint())
    return sum(project.totals.results for project in engine.judge_stage.projects.values())
