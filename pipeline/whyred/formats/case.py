"""The earlier name of `whyred.readers.case`."""

from whyred.readers.case import Case, Format, Found

__all__ = ["Case", "Format", "Found"]
