"""Everything that can be said about how to reconstruct."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from mrisbl.errors import UsageError

Count = Annotated[int, Meta(ge=1, le=10_000)]

PRESETS: dict[str, dict[str, Any]] = {
    "default": {"prior": "pooled"},
    "paper": {"prior": "orthogonal"},
    "differences": {"prior": "differences"},
}

# The priors of cofem and the other methods, by the settings that they read.
BAYESIAN = ("pooled", "orthogonal", "differences", "vb")
ITERATIVE = (*BAYESIAN, "map")
SOLVED = (*ITERATIVE, "sense")
READERS = {
    "wavelet": ("pooled", "orthogonal", "vb", "map"),
    "levels": ("pooled", "orthogonal", "vb", "map"),
    "strength": ("pooled", "differences", "vb", "map"),
    "scale": ("vb", "map"),
    "real": ("differences",),
    "independent": SOLVED,
    "self_check": ("pooled",),
    "map_sets": ("pooled",),
    "iterations": ITERATIVE,
    "tolerance": ITERATIVE,
    "cg_steps": SOLVED,
    "probes": ("orthogonal",),
    "draws": BAYESIAN,
    "seed": ITERATIVE,
    "device": SOLVED,
}
OPTION_FOR = {
    "pooled": "the default method",
    "orthogonal": "--preset paper",
    "differences": "--preset differences",
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a choice to the prior. `configs/default.toml` explains each field."""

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
        """Refuse what would have no effect."""
        if self.prior != "pooled" and self.method != "cofem":
            raise UsageError(f"the {self.prior} prior belongs to --method cofem")
        defaults = {field.name: field.default for field in msgspec.structs.fields(self)}
        for name, readers in READERS.items():
            if self.model not in readers and getattr(self, name) != defaults[name]:
                raise UsageError(
                    f"the setting {name!r} has no effect with {_option_for(self.model)}; "
                    f"leave it out. It is for {', '.join(map(_option_for, readers))}"
                )
        if self.scale and self.strength != defaults["strength"]:
            raise UsageError("strength acts on a learned scale; give either it or --scale")

    @property
    def model(self) -> str:
        """The module of `mri.models` that does the work."""
        return self.prior if self.method == "cofem" else self.method

    @property
    def has_posterior(self) -> bool:
        return self.method in ("cofem", "vb")


def _option_for(model: str) -> str:
    return OPTION_FOR.get(model, f"--method {model}")


def make_settings(values: Mapping[str, Any]) -> Settings:
    """From fields of `Settings`, and perhaps a `preset`."""
    return Settings(**checked_fields(values))


def checked_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Check each value on its own, and replace a `preset` by the fields that it stands for."""
    types = {field.name: field.type for field in msgspec.structs.fields(Settings)}
    if unknown := sorted(set(values) - {"preset", *types}):
        known = ", ".join(["preset", *types])
        raise UsageError(f"unknown setting {unknown[0]!r}; the settings are {known}")
    fields = {}
    for name in sorted(set(values) - {"preset"}):
        try:
            fields[name] = msgspec.convert(values[name], types[name])
        except msgspec.ValidationError as error:
            raise UsageError(f"wrong setting {name!r}: {error}") from error
    if "preset" not in values:
        return fields
    preset = values["preset"]
    if not isinstance(preset, str) or preset not in PRESETS:
        raise UsageError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    for name, value in PRESETS[preset].items():
        if fields.setdefault(name, value) != value and preset != "default":
            raise UsageError(
                f"the preset {preset} has the {name} {value}, not {fields[name]}; give only one"
            )
    return fields
