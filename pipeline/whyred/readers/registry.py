"""The formats, in the order in which they are tried."""

from functools import cache
from importlib import import_module

from whyred.readers.case import Format

# Each is a module of this package with a `FORMAT`. The last takes whatever text is left.
_MODULES = (
    "xml.junit",
    "xml.trx",
    "otlp.spans",
    "json.ctrf",
    "json.native",
    "table.gate_log",
    "table.delimited",
    "console.log",
)


@cache
def formats() -> tuple[Format, ...]:
    return tuple(import_module(f"{__package__}.{module}").FORMAT for module in _MODULES)
