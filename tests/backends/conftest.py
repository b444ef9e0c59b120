import os

import pytest

from pinnate.backends import c


@pytest.fixture(scope="session")
def compiled():
    """The C backend. Tests of it are skipped on a machine without a compiler."""
    try:
        return c.CBackend(c.find_compiler(os.environ.get("CC", "")))
    except c.CompileError as reason:
        pytest.skip(str(reason))
