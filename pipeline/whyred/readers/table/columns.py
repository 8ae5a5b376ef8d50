"""Which of a table's columns holds which field of the event."""

import re
from collections.abc import Mapping

from whyred.readers.values import UNIT_SECONDS

# The names that each field goes by, best first, in lower case and without punctuation.
_NAMES = {
    "test": "test testname nodeid testcase testcasename casename case name method testid title",
    "outcome": "outcome status result verdict teststatus testresult testoutcome state conclusion",
    # An outcome given as 1 or 0, true or false.
    "failed": "failed fail isfailed failure failures exitcode returncode",
    "passed": "passed pass ispassed success ok",
    "suite": "suite testsuite suitename classname class testclass module package file",
    "run": "run runid cirun jobid buildid buildnumber build pipelineid pipeline cycle",
    "build": "build buildid buildnumber pipelineid pipeline",
    "time": "timestamp finishedat finished finishtime endtime endedat completedat lastrun "
    "datetime date time starttime startedat started createdat executedat",
    "duration": "duration elapsed elapsedtime runtime executiontime testduration seconds secs time",
    "host": "host hostname machine node nodename runner runnername agent computername",
    "project": "project repo repository",
    "attempt": "attempt try",
    "repeat": "repeat",
    "variant": "variant mode",
    "message": "message errormessage failuremessage error reason",
    "devices": "devices device deviceid gpu gpus npu card",
    "worker": "worker",
    "platform": "platform os",
    "job": "job jobname",
    "url": "url link joburl buildurl",
    "branch": "branch ref",
    "commit": "commit sha commitsha gitsha revision",
    "change": "change pr pullrequest prnumber mr mergerequest",
    "target": "target targetbranch",
    "base": "base basesha",
    "id": "id",
}
FIELDS = tuple(_NAMES)
OUTCOME_FIELDS = ("outcome", "failed", "passed")

_PUNCTUATION = re.compile(r"[\W_]+")
_LAST_WORD = re.compile(r"(.*?)[\W_]*([A-Z]?[a-z\xb5]+|[A-Z]+)[\W_]*")
_LONGEST_NAME = 200


def plain(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold()


def split_unit(name: str) -> tuple[str, float | None]:
    """`Duration (ms)` is (`duration`, 0.001)."""
    match = _LAST_WORD.fullmatch(name[:_LONGEST_NAME])
    if match and match[2].casefold() in UNIT_SECONDS:
        return plain(match[1]) or "duration", UNIT_SECONDS[match[2].casefold()]
    return plain(name), None


def find_columns(header: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Each field's place in the header. A field whose chosen column is absent is left out."""
    names = [plain(cell) for cell in header]
    columns = {
        field: names.index(plain(name)) for field, name in chosen.items() if plain(name) in names
    }
    names = ["" if index in columns.values() else name for index, name in enumerate(names)]
    without_units = [name and split_unit(cell)[0] for name, cell in zip(names, header, strict=True)]
    for field, known in _NAMES.items():
        if field in chosen or (field in OUTCOME_FIELDS and has_outcome({**columns, **chosen})):
            continue
        candidates = without_units if field == "duration" else names
        if best := next((name for name in known.split() if name in candidates), None):
            columns[field] = candidates.index(best)
    return columns


def has_outcome(columns: Mapping[str, object]) -> bool:
    return any(field in columns for field in OUTCOME_FIELDS)
