"""Everything that can be said about how to reconstruct."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from mrisbl.errors import UsageError

Count = Annotated[int, Meta(ge=1, le=10_000)]

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"prior": "orthogonal"},
    "differences": {"prior": "differences"},
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a choice to the prior. `docs/recon.md` explains each field."""

    method: Literal["cofem", "vb", "map", "sense", "zero-filled"] = "cofem"
    prior: Literal["pooled", "orthogonal", "differences"] = "pooled"
    wavelet: str = "haar"
    levels: Annotated[int, Meta(ge=1, le=8)] | None = None
    strength: Annotated[float, Meta(ge=1e-9, le=10)] = 1.0
    scale: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    real: bool = False
    independent: bool = False
    self_check: bool = True
    map_sets: Literal[1, 2] = 2  # at most
    iterations: Count | None = None  # at most
    tolerance: Annotated[float, Meta(ge=0, le=1)] | None = None
    cg_steps: Count | None = None
    probes: Count = 4
    draws: Count | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    device: Literal["cpu", "cuda"] = "cpu"

    def __post_init__(self) -> None:
        if self.real and self.model != "differences":
            raise UsageError("real images need the finite-difference prior: --preset differences")
        if self.scale and self.method not in ("vb", "map"):
            raise UsageError("a scale belongs to --method vb or map")
        if self.prior != "pooled" and self.method != "cofem":
            raise UsageError(f"the {self.prior} prior belongs to --method cofem")

    @property
    def model(self) -> str:
        """The module of `recon.models` that does the work."""
        return self.prior if self.method == "cofem" else self.method

    @property
    def has_posterior(self) -> bool:
        return self.method in ("cofem", "vb")


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Check `values`, and let them override those of the `preset` that they name."""
    values = dict(values)
    preset = values.pop("preset", "default")
    if not isinstance(preset, str) or preset not in PRESETS:
        raise UsageError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    if unknown := sorted(set(values) - set(Settings.__struct_fields__)):
        known = ", ".join(["preset", *Settings.__struct_fields__])
        raise UsageError(f"unknown setting {unknown[0]!r}; the settings are {known}")
    try:
        return msgspec.convert(PRESETS[preset] | values, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"wrong setting: {str(error).replace('$.', '')}") from error
