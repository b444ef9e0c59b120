"""The double is strict, and offers nothing that the real CuPy lacks."""

import ast
import inspect
import re
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from cupy_double import api, arrays

PROBE = """
#define REAL_BYTES 8
typedef double real;
typedef long long word;
extern "C" __global__ void shift(real *x, word waits) {
    real next = x[(threadIdx.x + 1) % 4];
    if (threadIdx.x < waits) __syncthreads();
    x[threadIdx.x] = next;
}
"""


@pytest.fixture
def cupy(double):
    return sys.modules["cupy"]


def test_host_and_device_arrays_do_not_mix(cupy):
    host, device = np.ones(3), cupy.ones(3)
    for misuse in [
        lambda: host + device,
        lambda: device * np.array(2.0),
        lambda: device @ host,
        lambda: np.concatenate([host, device]),
        lambda: np.asarray(device),
        lambda: host.__setitem__(..., device),
        lambda: device.__setitem__(..., host),
        lambda: device.__setitem__(cupy.asarray([0, 0]), 1),
        lambda: range(5)[cupy.asarray(1)],
        lambda: np.trapezoid(device),
        lambda: cupy.zeros(3, like=device),
    ]:
        with pytest.raises(TypeError):
            misuse()


def test_launches_and_transfers_are_counted(double, cupy):
    x = cupy.asarray(np.ones((2, 3)))
    assert float((x.T[1:] * 2).sum()) == 8
    assert (double.uploads, double.downloads) == ([6], [1])
    assert double.launches == ["multiply", "sum", "sum"]


def test_kernel_arguments_and_barriers_are_checked(cupy):
    shift, x = cupy.RawModule(code=PROBE).get_function("shift"), cupy.asarray(np.arange(8.0))
    shift((1,), (4,), (x, 4))
    np.testing.assert_array_equal(x.get()[:4], [1, 2, 3, 0])
    shift((1,), (4,), (x, 0))
    assert sorted(x.get()[:4]) != [0, 1, 2, 3]  # without the barrier, there is a race
    with pytest.raises(RuntimeError, match="barrier"):
        shift((1,), (4,), (x, 2))
    for args in [(x[::2], 4), (x.astype("f4"), 4), (x.get(), 4), (x, 4.0), (x, np.int32(4)), (x,)]:
        with pytest.raises((TypeError, ValueError)):
            shift((1,), (4,), args)


def test_cholesky_reads_the_lower_triangle_and_fails_silently(cupy):
    lower = cupy.linalg.cholesky(cupy.asarray([[4.0, 99], [2, 5]]))
    np.testing.assert_array_equal(lower.get(), [[2, 0], [1, 2]])
    indefinite = cupy.asarray([[1.0, 2], [2, 1]])
    assert np.isfinite(cupy.linalg.cholesky(indefinite).get()).all()
    with pytest.raises(np.linalg.LinAlgError), sys.modules["cupyx"].errstate(linalg="raise"):
        cupy.linalg.cholesky(indefinite)


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("cupy")


def real_member(path):
    first, *rest = path.split(".")
    module = "cupyx.scipy.special" if "special" in rest else first
    import_module(module)
    return reduce(getattr, rest, sys.modules[first])


#: These modules load cuBLAS, which need not be installed, so their functions are read as text.
SOURCES = {
    "cupy.cublas.syrk": "cupy/cublas.py",
    "cupyx.scipy.linalg.solve_triangular": "cupyx/scipy/linalg/_solve_triangular.py",
}


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # compiled by Cython, which puts the signature in the docstring
        listed = re.sub(r"\(\)", "", function.__doc__.splitlines()[0].split("(", 1)[1])
        return [
            re.findall(r"\w+", x.split("=")[0])[-1]
            for x in re.findall(r"[^,]*\w[^,]*", listed.split(")")[0])
        ]


def assert_takes(offered, parameters, name):
    positional = [x for x in parameters.partition("*")[0].split() if x != "..."]
    assert offered[: len(positional)] == positional, name
    assert set(offered).issuperset(parameters.partition("*")[2].split()), name


def test_every_function_and_keyword_is_in_the_real_cupy(real):
    root = Path(real.__file__).parents[1]
    for name, (_, parameters) in api.FUNCTIONS.items():
        if name in SOURCES:
            body = ast.parse((root / SOURCES[name]).read_text()).body
            (found,) = [x for x in body if getattr(x, "name", "") == name.split(".")[-1]]
            assert_takes([x.arg for x in found.args.args], parameters, name)
        elif parameters:
            assert_takes(parameters_of(real_member(name)), parameters, name)
        else:
            assert callable(real_member(name))


def test_every_other_name_is_in_the_real_cupy(real):
    root = Path(real.__file__).parents[1]
    for name in api.OBJECTS:
        if name.startswith("cupy_backends"):
            assert list(root.glob(name.replace(".", "/") + ".*"))
        else:
            real_member(name)
    for path, own in [("ndarray", arrays.ndarray), ("RawModule", api.RawModule)]:
        public = {name for name in dir(own) if not name.startswith("_")} - {"host"}
        assert public <= set(dir(getattr(real, path)))
    assert {"id", "use"} <= set(dir(real.cuda.Device))
    assert hasattr(real.cuda.MemoryPointer, "ptr") and hasattr(real.add, "at")
    assert real.cuda.memory.OutOfMemoryError.__module__ == arrays.OutOfMemoryError.__module__
    assert issubclass(real.cuda.memory.OutOfMemoryError, MemoryError)
    for name, parameters in arrays.METHODS.items():
        assert_takes(parameters_of(getattr(real.ndarray, name)), parameters, name)
