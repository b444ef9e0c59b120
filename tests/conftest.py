import os
import signal

import pytest
from checkout import make_importable

make_importable()

# Workers fill the cores already, and BLAS threads that spin would slow them many times over. This
# must come before NumPy is imported. The tests of threads set their own number.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture
def ctrl_c():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` reads only tests/cuda, since other tests import packages that it does not need."""
    is_other = (
        collection_path.parent == config.rootpath / "tests" and collection_path.name != "cuda"
    )
    return (config.option.markexpr == "gpu" and is_other) or None
