"""Structured logs: one JSON object a line, on standard error."""

import logging

import orjson
from aiohttp.http import HttpProcessingError

from whyred.events.times import format_time

_REPEAT_SECONDS = 10
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """What a call passes as `extra` becomes keys of its line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
            **{key: value for key, value in vars(record).items() if key not in _BUILT_IN},
        }
        if isinstance(error := record.exc_info and record.exc_info[1], BaseException):
            line["error"] = self.formatException((type(error), error, error.__traceback__))
        return orjson.dumps(line, default=repr, option=orjson.OPT_NON_STR_KEYS).decode()


class _RepeatFilter(logging.Filter):
    """Drops repeats of aiokafka's warnings, which come many a second while a broker is down."""

    def __init__(self) -> None:
        super().__init__()
        self._last_logged: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("aiokafka") or record.levelno < logging.WARNING:
            return True
        place = (record.pathname, record.lineno)
        if record.created < self._last_logged.get(place, 0) + _REPEAT_SECONDS:
            return False
        self._last_logged[place] = record.created
        return True


def configure_logs(level: str) -> None:
    """Log to standard error. Libraries log only warnings and worse, unless `level` is `debug`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_RepeatFilter())
    own = logging.getLevelNamesMapping()[level.upper()]
    libraries = own if own == logging.DEBUG else max(own, logging.WARNING)
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.getLogger("whyred").setLevel(own)
    # It quotes a malformed request, which may hold a token.
    logging.getLogger("aiohttp.server").addFilter(_hide_bad_requests)


def _hide_bad_requests(record: logging.LogRecord) -> bool:
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, HttpProcessingError):
        record.msg, record.args, record.exc_info = "a request was not valid HTTP", (), None
    return True
