"""MRI reconstruction from undersampled k-space, with error bars and no weight to tune."""

import importlib
from typing import Any

__version__ = "0.1.0"
__all__ = ["Images", "reconstruct"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command starts quickly."""
    if name in __all__:
        return getattr(importlib.import_module("mrisbl.api"), name)
    raise AttributeError(f"module 'mrisbl' has no attribute {name!r}")
