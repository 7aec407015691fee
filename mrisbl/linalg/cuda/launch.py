"""Kernels in plain C: threads never cooperate, and all sizes are known to the compiler.

Every array is C-ordered floats, two for a complex element.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from mrisbl.linalg.arrays import Array, namespace

THREADS_PER_BLOCK = 128

GEOMETRY = """
__device__ inline int cell_of(int pixel) {
    int cell = 0, stride = 1;
    for (int axis = NDIM - 1; axis >= 0; axis--) {
        cell += pixel % GRID[axis] / 2 * stride;
        pixel /= GRID[axis];
        stride *= (GRID[axis] + 1) / 2;
    }
    return cell;
}
"""


@dataclass(frozen=True, eq=False)
class Kernel:
    """`body` runs once for each `pixel` of a grid in each `item` of a batch."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    body: str
    helpers: str = ""

    def __call__(self, items: int, grid: tuple[int, ...], *arrays: Array, **constants: Any) -> None:
        """The outputs come last, from `empty`. Constants are numbers or tuples of them."""
        xp, count = namespace(arrays[0]), len(self.inputs)
        inputs = [
            xp.ascontiguousarray(a, "F" if a.dtype.kind == "c" else "f") for a in arrays[:count]
        ]
        _prepared(self, items, grid, tuple(constants.items()))(*inputs, *arrays[count:])


def empty(shape: tuple[int, ...], like: Array, dtype: str | None = None) -> Array:
    return namespace(like).empty(shape, dtype or like.dtype)


def compiled(name: str, source: str, threads: int) -> Callable[..., None]:
    """CuPy keeps the machine code on disk, and launches on the calling thread's stream."""
    import cupy

    kernel, blocks = cupy.RawKernel(source, name), -(-threads // THREADS_PER_BLOCK)
    return lambda *arrays: kernel((blocks,), (THREADS_PER_BLOCK,), arrays)


@cache
def _prepared(
    kernel: Kernel, items: int, grid: tuple[int, ...], constants: tuple[tuple[str, Any], ...]
) -> Callable[..., None]:
    pixels = math.prod(grid)
    sizes = {"GRID": grid, "NDIM": len(grid), "PIXELS": pixels}
    parameters = [f"const float* __restrict__ {name}" for name in kernel.inputs]
    parameters += [f"float* __restrict__ {name}" for name in kernel.outputs]
    source = f"""
{"".join(_declaration(*pair) for pair in (*sizes.items(), *constants))}
{GEOMETRY}
{kernel.helpers}
extern "C" __global__ void {kernel.name}({", ".join(parameters)}) {{
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= {items * pixels}LL) return;
    const long long item = thread / PIXELS;
    const int pixel = thread % PIXELS;
{kernel.body}
}}
"""
    return compiled(kernel.name, source, items * pixels)


def _declaration(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        kind = "float" if isinstance(value[0], float) else "int"
        return f"__device__ const {kind} {name}[] = {{{', '.join(map(str, value))}}};\n"
    return f"constexpr {'float' if isinstance(value, float) else 'long long'} {name} = {value};\n"
