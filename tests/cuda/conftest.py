"""Most tests here run twice: on the double of CuPy, and with `-m gpu` on a real GPU."""

import sys

import cupy_double
import pytest

from pinnate import backends
from pinnate.ad.memo import MEMO
from pinnate.backends.cuda import sweep
from pinnate.errors import DeviceError


@pytest.fixture
def double():
    """The ledger of the double, which stands in for CuPy meanwhile."""
    MEMO.__init__()  # it holds functions that were compiled for one CuPy
    with cupy_double.installed():
        yield cupy_double.ledger
    MEMO.__init__()


@pytest.fixture(params=["double", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request):
    """The CUDA backend."""
    if request.param == "double":
        request.getfixturevalue("double")
    try:
        return backends.select("cuda")
    except DeviceError as reason:
        if request.param == "double":
            raise
        pytest.skip(str(reason))


@pytest.fixture
def cupy(cuda):
    return sys.modules["cupy"]


@pytest.fixture(params=["small products", "cuBLAS in chunks"])
def either_route(request, monkeypatch):
    """Makes small cases go the way of large ones, too."""
    if request.param != "small products":
        monkeypatch.setattr(sweep, "_LARGE", 0)
        monkeypatch.setattr(sweep, "_CHUNK_BYTES", 40_000)
