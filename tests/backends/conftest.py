import os
import shlex
import sys

import pytest

from pinnate.backends import c


def _backend(command):
    try:
        return c.CBackend(c.find_compiler(command))
    except c.CompileError as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def compiled():
    """The C backend. Tests of it are skipped on a machine without a compiler."""
    return _backend(os.environ.get("CC", ""))


@pytest.fixture(scope="session")
def zig():
    """The command for the compiler of the `cc` extra."""
    pytest.importorskip("ziglang")
    return [sys.executable, "-m", "ziglang", "cc"]


@pytest.fixture(scope="session", params=["gcc", "gcc for any CPU", "zig"])
def each_compiler(request):
    """The C backend on each compiler, and with the narrowest vectors and no fused multiply-add."""
    if request.param == "zig":
        return _backend(shlex.join(request.getfixturevalue("zig")))
    backend = _backend("gcc")
    return backend if request.param == "gcc" else c.CBackend(list(c.compiler.candidates("gcc"))[-1])
