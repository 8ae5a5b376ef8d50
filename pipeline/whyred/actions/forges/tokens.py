"""Where a forge's token comes from."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from whyred.events.errors import WhyredError
from whyred.settings.forges import ForgeSettings

# It may block. It raises WhyredError, which never quotes the token.
TokenReader = Callable[[], str]


def token_reader(forge: ForgeSettings) -> TokenReader:
    """Raises WhyredError if there is no token now."""

    def read() -> str:
        source = f"the file {forge.token_file}"
        if forge.token_env:
            source, token = f"the variable {forge.token_env}", os.environ.get(forge.token_env, "")
        else:
            try:
                token = Path(forge.token_file).read_text("utf-8-sig", "replace")
            except OSError as error:
                problem = f"cannot read the token for {forge.repository} from {source}"
                raise WhyredError(f"{problem}: {error.strerror}") from None
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise WhyredError(f"{source} holds no token for {forge.repository}")
        return token.strip()

    read()
    return read
