"""Hiding the values of secret variables in messages."""

import re
from collections.abc import Mapping

MASK = "***"
# Shorter values, such as `1` and `false`, are switches, and masking them would ruin the text.
_SHORTEST = 6
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER|S)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|WEBHOOK"
    r"|(^|_)(KEY|PASS|PSW|PAT|JWT|AUTH|AUTHORIZATION|COOKIE|DSN)$|._PWD$",
    re.IGNORECASE,
)
_NAME_OF_A_PLACE = re.compile(r"_(FILE|PATH|DIR)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


class Masker:
    def __init__(self, environ: Mapping[str, str], *others: str | None) -> None:
        secrets = {secret for secret in others if secret}
        for name, value in environ.items():
            secrets.update(_PASSWORD_IN_URL.findall(value))
            if _SECRET_NAME.search(name) and not _NAME_OF_A_PLACE.search(name):
                # A key of several lines is printed indented, and a repr escapes characters.
                secrets.update(line.strip() for line in value.splitlines())
                secrets.add(repr(value)[1:-1])
        long_enough = (secret for secret in secrets if len(secret) >= _SHORTEST)
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
