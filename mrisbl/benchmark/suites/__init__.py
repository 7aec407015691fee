"""Each module here is the suite of its own name, run by `mrisbl benchmark NAME`.

A suite has:

- a docstring, which is its `--help`. The first line is its summary.
- `run(quick, progress, **options) -> Results`. It takes a small size if `quick`, calls
  `progress(fraction_done)` now and then, prints nothing and leaves no file. The command prints
  the tables and writes `NAME.json` and `NAME.png`; see `mrisbl.benchmark.results`.
- `OVERVIEW = True`, if its quick size belongs to a bare `mrisbl benchmark`. It then runs offline,
  with its options at their defaults, in 15 seconds or so, and its headlines join the one table.
- `PARAMETERS`, if it takes files or options: a list of `click.Argument` and `click.Option`,
  whose values reach `run` by name. `--quick`, `--output`, `--json`, `--quiet` and `--overwrite`
  are taken.
- `READ_OPTIONS`, if it opens k-space: the fields of `ReadOptions` that it takes as options.

Code that several suites share lives one package up. A row for a peer that is not installed stays
in its table, with a note that says so.
"""

import importlib
import pkgutil
from types import ModuleType


def suite_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load_suite(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
