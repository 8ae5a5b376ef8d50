"""The settings file: one TOML table per section, validated whole at start."""

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from whyred.events.errors import WhyredError
from whyred.settings.actions import Actions
from whyred.settings.advice import Advice
from whyred.settings.alerting import Alerting
from whyred.settings.history import History
from whyred.settings.judge import Judging
from whyred.settings.kafka import Kafka
from whyred.settings.section import Section
from whyred.settings.server import Limits, Storage, Token
from whyred.settings.tolerance import Tolerance


class Settings(Section):
    history: History = msgspec.field(default_factory=History)
    judge: Judging = msgspec.field(default_factory=Judging)
    tolerance: Tolerance = msgspec.field(default_factory=Tolerance)
    advice: Advice = msgspec.field(default_factory=Advice)
    alerting: Alerting = msgspec.field(default_factory=Alerting)
    actions: Actions = msgspec.field(default_factory=Actions)
    limits: Limits = msgspec.field(default_factory=Limits)
    storage: Storage = msgspec.field(default_factory=Storage)
    kafka: Kafka = msgspec.field(default_factory=Kafka)
    tokens: Annotated[
        tuple[Token, ...], Meta(description="With none, the server is open and stays on loopback.")
    ] = ()


def load_settings(path: Path | None) -> Settings:
    """Read the file, or give the defaults for None. An error names the file and the key."""
    if path is None:
        return Settings()
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        return msgspec.convert(tomllib.loads(text), Settings)
    except OSError as error:
        raise WhyredError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise WhyredError(f"{path}: not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise WhyredError(f"{path}: {_key_first(str(error))}") from None


def _key_first(message: str) -> str:
    message = message.replace("Object contains unknown field", "unknown key")
    message = message.replace("Object missing required field", "missing key")
    message = re.sub(
        r"Expected `str` matching regex .*smhd.*?'", 'expected a span like "24h"', message
    )
    problem, _, key = message.partition(" - at `$.")
    return f"{key.rstrip('`')}: {problem}" if key else problem
