"""Settings from a TOML file and from options."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mrisbl.errors import UsageError, concerning
from mrisbl.recon.settings import Settings, make_settings


def load_settings(config: Path | None, options: Mapping[str, Any]) -> Settings:
    """Options that are not None override the file, and the file overrides the preset."""
    stored: dict[str, Any] = {}
    if config:
        with concerning(config):
            try:
                stored = tomllib.loads(config.read_text("utf-8-sig"))
            except OSError as error:
                raise UsageError(f"{error.strerror}; check the path") from error
            except UnicodeDecodeError as error:
                raise UsageError("is not UTF-8 text; save it as UTF-8") from error
            except tomllib.TOMLDecodeError as error:
                raise UsageError(f"is not TOML: {error}") from error
            stored = {key.lower().replace("-", "_"): value for key, value in stored.items()}
            make_settings(stored)
    return make_settings(stored | {k: v for k, v in options.items() if v is not None})
