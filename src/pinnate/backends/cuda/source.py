"""CUDA source. It is made of the files here, op names and counters: never of a user's text.

It holds no sizes either, so networks of every width share one compiled module.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ..schedule.formula import Formula, statements

#: A block of threads is `TILE` points by `LANES` rows.
TILE = LANES = 16
THREADS = TILE * LANES

#: The steps of sweep.cu. A step's kind is its place here, and the formulas follow.
STEPS = (
    *("columns", "seeds", "outputs", "copy", "sum", "max", "take", "put"),
    *("product", "outer", "outer_rows"),
)

_IN_ARENA = "ENTRY(a + 1 + 2 * {0}, i)"
_SWEEP_LOADS = {
    "vector": _IN_ARENA,
    "scalar": _IN_ARENA,
    "weights": "t.table[a[1 + 2 * {0}] + i]",
    "number": "t.table[a[1 + 2 * {0}]]",
}
_IN_ARRAY = "ENTRY(a + 4 * {0})"


@cache
def _file(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _statements(body: Formula, load: Callable[[str, int], str], result: str) -> str:
    """The stores come last: the compiler may move no load past one, and loads are slow in turn."""
    lines = zip(body, statements(body, load, result + " = {1};"), strict=True)
    return "\n".join(text for _, text in sorted(lines, key=lambda pair: pair[0].op == "store"))


def _module(name: str, dtype: np.dtype, state: str, steps: Sequence[str], loops: list[str]) -> str:
    """The file `name`, with a function for each of `loops` and `run`, which picks by kind."""
    names = [*[f"step_{step}" for step in steps], *[f"loop{i}" for i in range(len(loops))]]
    generated = [
        *[f"STEP(loop{i}) {{\n{text}\n}}" for i, text in enumerate(loops)],
        f"INLINE void run(word kind, const {state} &t, const word *a) {{ switch (kind) {{",
        *[f"case {kind}: {step}(t, a); break;" for kind, step in enumerate(names)],
        "}}",
    ]
    sizes = {"REAL_BYTES": dtype.itemsize, "TILE": TILE, "LANES": LANES}
    return "\n".join(
        [
            *[f"#define {macro} {size}" for macro, size in sizes.items()],
            _file("maths.cuh"),
            _file(name).replace("/* GENERATED */", "\n".join(generated)),
        ]
    )


def sweep(dtype: np.dtype, bodies: Iterable[Formula]) -> str:
    """A loop's words are its number of rows, then the place of each operand and result."""
    texts = (
        _statements(body, lambda kind, i: _SWEEP_LOADS[kind].format(i), _IN_ARENA)
        for body in bodies
    )
    return _module("sweep.cu", dtype, "chunk", STEPS, [f"EACH(i, a[0]) {{\n{t}\n}}" for t in texts])


def loops(dtype: np.dtype, bodies: Iterable[Formula]) -> str:
    """The kernel for loops over whole arrays. A loop's kind is its place in `bodies`."""
    texts = [_statements(body, lambda _, i: _IN_ARRAY.format(i), _IN_ARRAY) for body in bodies]
    return _module("loops.cu", dtype, "position", (), texts)
