"""Where the farm is: from arguments, else from the environment."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tasks.errors import InputError

DEFAULT_LEASE_SECONDS = 15.0


@dataclass(frozen=True)
class Settings:
    home: Path
    broker: str | None = field(default=None, repr=False)
    store: str | None = None
    lease_seconds: float = DEFAULT_LEASE_SECONDS

    @classmethod
    def load(cls, broker: str | None = None, store: str | None = None, home: Path | str | None = None) -> Settings:
        home = home or os.environ.get("FARM_HOME")
        if not home:
            from platformdirs import user_state_path

            home = user_state_path("ascend-farm")
        return cls(
            home=Path(home).expanduser().resolve(),
            broker=(broker or os.environ.get("FARM_BROKER", "")).strip() or None,
            store=(store or os.environ.get("FARM_STORE", "")).strip() or None,
            lease_seconds=positive_number("FARM_LEASE_SECONDS", DEFAULT_LEASE_SECONDS),
        )

    def folder(self, name: str) -> Path:
        """A folder under FARM_HOME, made if need be."""
        path = self.home / name
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{path}: cannot be made ({error.strerror}). Set FARM_HOME to a folder of yours."
            ) from None
        return path


def positive_number(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(f"{variable} is '{text}', which is not a positive number. Correct it, or unset it.")
    return value


def redact(url: str) -> str:
    """A URL without its credentials, fit for messages and reports."""
    url = re.sub(r"^(\w[\w+]*://)?.*@", r"\1***@", url, flags=re.DOTALL)
    return re.sub(r"(?i)(password|secret\w*|token)=[^&]*", r"\1=***", url)
