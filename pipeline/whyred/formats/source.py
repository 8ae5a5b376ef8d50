"""The earlier name of `whyred.readers.source`."""

from whyred.readers.source import Source

__all__ = ["Source"]
