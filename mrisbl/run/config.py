"""Settings from a TOML file and from options."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mrisbl.errors import DataError, UsageError, concerning
from mrisbl.formats.files import read_text
from mrisbl.mri.settings import Settings, checked_fields

MAX_SETTINGS_BYTES = 1 << 16


def load_settings(config: Path | None, options: Mapping[str, Any]) -> Settings:
    """Options that are not None, a preset among them, override the file."""
    stored: dict[str, Any] = {}
    if config:
        with concerning(config):
            stored = checked_fields(_read(config))
    given = checked_fields({name: value for name, value in options.items() if value is not None})
    return Settings(**stored | given)


def _read(path: Path) -> dict[str, Any]:
    """Letter case matters in neither keys nor values."""
    try:
        text = read_text(path, MAX_SETTINGS_BYTES, "replace")
    except DataError as error:
        raise UsageError(str(error)) from error
    try:
        entries = tomllib.loads("\n".join(text.lower().splitlines()))
    except (ValueError, RecursionError) as error:
        raise UsageError(f'is not TOML: {error}; write lines such as method = "vb"') from error
    stored = {key.replace("-", "_"): value for key, value in entries.items()}
    if len(stored) < len(entries):
        raise UsageError("gives a setting twice, with - and with _; keep one")
    return stored
