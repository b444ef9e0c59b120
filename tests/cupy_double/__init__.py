"""A strict stand-in for CuPy, on the host.

It offers only the names and keywords in `api.py`, which a test compares with the real package. It
refuses what CuPy refuses or gets wrong, runs CUDA source by building it for the CPU, and keeps a
`ledger` of launches and transfers.
"""

import sys
from contextlib import contextmanager
from types import ModuleType

import pytest

from . import api
from .arrays import ledger

__all__ = ["installed", "ledger"]


def _modules():
    modules = {}
    for path, member in api.members().items():
        *names, last = path.split(".")
        for depth in range(1, len(names) + 1):
            name = ".".join(names[:depth])
            modules.setdefault(name, ModuleType(name))
            if depth > 1 and name not in api.NOT_IMPORTED:
                setattr(modules[name.rpartition(".")[0]], names[depth - 1], modules[name])
        setattr(modules[".".join(names)], last, member)
    return modules


@contextmanager
def installed():
    """Makes `import cupy` give a new double, with an empty ledger."""
    ledger.__init__()
    with pytest.MonkeyPatch.context() as patch:
        for name, module in _modules().items():
            patch.setitem(sys.modules, name, module)
        yield sys.modules["cupy"]
