"""Computing a data folder's state again from the raw results in its log."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from whyred.embedded.database import FILE_NAME, DamagedRecord, Database, log_damage
from whyred.embedded.engine import Engine
from whyred.events.errors import WhyredError
from whyred.settings import Settings


def rebuild(
    folder: Path, settings: Settings, on_damage: Callable[[DamagedRecord], None] = log_damage
) -> int:
    """Returns the number of results. If it fails or is cut short, the old state stays whole."""
    if not (folder / FILE_NAME).is_file():
        raise WhyredError(f"{folder} is not a data folder: it has no {FILE_NAME}")
    engine = Engine(settings)
    with closing(Database(folder, on_damage)) as database:
        database.load_control(engine.control)
        engine.catch_up(database)
        database.replace_state(engine.checkpoint())
    return sum(project.totals.results for project in engine.judge_stage.projects.values())
