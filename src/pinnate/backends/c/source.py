"""C source. It is made of the files here, op names and counters: never of a user's text."""

from functools import cache
from pathlib import Path

import numpy as np

from ..schedule.formula import Formula, kinds, statements

#: A compiler that builds this can build everything else.
PROBE = """
#include <pthread.h>
#include <stdatomic.h>
_Static_assert(sizeof(void *) == 8, "addresses are passed as 64-bit words");
float vector __attribute__((vector_size(16)));
"""


@cache
def _files(dtype: np.dtype, *names: str) -> str:
    texts = [Path(__file__).with_name(name).read_text() for name in ("vector.h", *names)]
    return "\n".join([f"#define REAL_BYTES {dtype.itemsize}", *texts])


def runtime(dtype: np.dtype) -> str:
    return _files(dtype, "pool.h", "runtime.c")


def maths(dtype: np.dtype) -> str:
    """The header that goes before every loop."""
    return _files(dtype, "maths.h")


def tile_loop(body: Formula) -> str:
    """A step, less its name. It takes a row count, then where each operand and result is."""
    head, per_row = [], []
    for i, kind in enumerate(kinds(body)):
        if kind == "number":
            head.append(f"vec w{i} = splat(t->table[a[{i + 1}]]);")
        elif kind == "weights":
            per_row.append(f"vec w{i} = splat(t->table[a[{i + 1}] + i]);")
        else:
            head.append(f"vec *p{i} = t->arena + a[{i + 1}] * ROW;")
    loads = {"vector": "p{}[j]", "scalar": "p{}[j - i * ROW]", "weights": "w{}", "number": "w{}"}
    return "\n".join(
        [
            "(const tile *t, const word *a) {",
            *head,
            "for (word i = 0, n = a[0]; i < n; i++) {",
            *per_row,
            '_Pragma("GCC unroll 1") for (word j = i * ROW; j < (i + 1) * ROW; j++) {',
            *statements(body, lambda kind, i: loads[kind].format(i), "p{0}[j] = {1};"),
            "}}}",
        ]
    )


def array_loop(body: Formula) -> str:
    """A loop over three axes, less its name.

    It takes their lengths, then each array's address and outer strides. It runs on to the end of
    each row's last vector, so arrays need that much room behind them.
    """
    per_row = []
    for i, kind in enumerate(kinds(body)):
        at = 3 * i + 3
        per_row.append(f"real *p{i} = (real *)(a[{at}] + h * a[{at + 1}] + i * a[{at + 2}]);")
        if kind == "scalar":
            per_row.append(f"vec w{i} = splat(*p{i});")
    loads = {"vector": "*(unaligned *)(p{} + j)", "scalar": "w{}"}
    store = "*(unaligned *)(p{0} + j) = {1};"
    return "\n".join(
        [
            "(const word *a) {",
            "for (word h = 0; h < a[0]; h++) for (word i = 0, n = a[2]; i < a[1]; i++) {",
            *per_row,
            "for (word j = 0; j < n; j += LANES) {",
            *statements(body, lambda kind, i: loads[kind].format(i), store),
            "}}}",
        ]
    )
