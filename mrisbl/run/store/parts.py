"""The finished units of a run: one uncompressed .npz file each, written whole or not at all."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from mrisbl.formats.assembly import ARRAYS
from mrisbl.run.plan import Solved
from mrisbl.run.units import Unit
from mrisbl.scan import Reconstruction


@dataclass(frozen=True)
class Parts:
    """The folder is named by the run's fingerprint, so no other run can write into it."""

    folder: Path

    def stored(self, units: list[Unit]) -> set[Unit]:
        names = {path.name for path in self.folder.glob("*.npz")}
        return {unit for unit in units if self._path(unit).name in names}

    def save(self, solved: Solved) -> None:
        """Nothing is synced: what a power cut spoils fails its checksum, and is solved again."""
        arrays: dict = {name: getattr(solved.result, name) for name in ARRAYS}
        arrays["mask"] = solved.mask
        arrays["picture"] = solved.picture and np.frombuffer(solved.picture, np.uint8)
        arrays = {name: array for name, array in arrays.items() if array is not None}
        label = [self.folder.name, solved.unit.key, sorted(arrays), solved.record]
        arrays["label"] = np.frombuffer(msgspec.json.encode(label), np.uint8)
        scratch = self.folder / f".{os.urandom(8).hex()}"
        try:
            with scratch.open("wb") as file:
                np.savez(file, **arrays)
            scratch.replace(self._path(solved.unit))
        finally:
            scratch.unlink(missing_ok=True)

    def load(self, unit: Unit) -> Solved | None:
        """None if the file is missing, damaged, or of another unit or run."""
        try:
            with np.load(io.BytesIO(self._path(unit).read_bytes())) as file:
                arrays = dict(file)
            *owner, record = msgspec.json.decode(arrays.pop("label").tobytes())
        except MemoryError:
            raise
        except Exception:  # zipfile and NumPy raise all kinds
            return None
        if owner != [self.folder.name, list(unit.key), sorted(arrays)]:
            return None
        result = Reconstruction(**{name: arrays[name] for name in ARRAYS if name in arrays})
        picture = arrays["picture"].tobytes() if "picture" in arrays else None
        return Solved(unit, result, arrays.get("mask"), record, picture)

    def _path(self, unit: Unit) -> Path:
        return self.folder / f"{'-'.join(map(str, ('unit', *unit.key)))}.npz"
