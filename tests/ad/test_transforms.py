"""The signatures, trees and errors of the public transforms."""

import collections
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pinnate import ad, nn
from pinnate.errors import DeviceError, TraceError

X = np.array([0.5, -1.0, 2.0])
Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    name: str


def test_argnums_keywords_and_aux():
    def f(a, n, b, *, scale=1.0):
        return scale * a * b**n, {"product": a * b, "note": "kept", "n": n}

    (value, aux), gradients = ad.value_and_grad(f, (-1, 0), has_aux=True)(2.0, 2, 3.0, scale=10)
    assert (value, aux, gradients) == (180, {"product": 6, "note": "kept", "n": 2}, (120, 90))
    assert ad.grad(f, 2, True)(2.0, 2, 3.0) == (12, aux)
    assert ad.hessian(f, 2, True)(2.0, 2, 3.0) == (4, aux)
    assert ad.jvp(lambda a: f(a, 2, 3.0), (2.0,), (1.0,), has_aux=True) == (18, 9, aux)
    assert ad.vjp(lambda a: f(a, 2, 3.0), 2.0, has_aux=True)[2] == aux
    assert ad.grad(lambda b: ad.grad(f, 0, True)(2.0, 2, b)[1]["product"])(3.0) == 2


def test_a_gradient_is_a_tree_like_its_argument():
    def f(tree):
        return tree["z"].a * tree["z"].b[0] + tree["s"].rate ** 2

    tree = {"z": Pair(2.0, [3.0, None]), "s": Settings(4.0, "fast"), "unused": X}
    gradient = ad.grad(f)(tree)
    assert_array_equal(gradient.pop("unused"), np.zeros(3), strict=True)
    assert gradient == {"z": Pair(3, [2, None]), "s": Settings(8, "fast")}


@pytest.mark.parametrize("jacobian", [ad.jacfwd, ad.jacrev])
def test_jacobians_of_trees(jacobian):
    blocks = jacobian(lambda a, x: {"outer": np.outer(x, a), "one": 1.0}, (0, 1))(X[:2], X)
    assert_array_equal(blocks["outer"][0], np.einsum("i,jk->ijk", X, np.eye(2)), strict=True)
    assert_array_equal(blocks["outer"][1], np.einsum("ik,j->ijk", np.eye(3), X[:2]), strict=True)
    assert_array_equal(blocks["one"][1], np.zeros(3), strict=True)
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert jacobian(lambda x: x.sum() + X)(X[:0]).shape == (3, 0)


def test_second_derivatives_agree():
    def f(x):
        return np.stack([np.sin(x).prod(), x @ x])

    hessian = ad.hessian(f)(X)
    assert_array_equal(hessian[1], 2 * np.eye(3))
    assert_allclose(ad.hessian_diagonal(f)(X), np.einsum("kii->ki", hessian))
    assert_allclose(ad.laplacian(f)(X), [-3 * np.sin(X).prod(), 6])
    assert_allclose(ad.vmap(ad.laplacian(f))(np.stack([X, -X]))[1], [3 * np.sin(X).prod(), 6])
    assert ad.laplacian(lambda p: p[0] ** 2 * p[1] ** 3)((2.0, 1.0)) == 2 + 24


def test_taylor_gives_directional_derivatives():
    v = np.array([1.0, 2.0, 0.5])
    found = ad.taylor(lambda x: np.exp(x.sum()), X, v, 8)
    assert_allclose(found, np.exp(1.5) * 3.5 ** np.arange(9))
    assert ad.grad(lambda v: ad.taylor(np.exp, 0.0, v, 3)[3])(2.0) == 12


@pytest.mark.parametrize("finish", [lambda f: f, ad.jit])
def test_the_caller_owns_the_results(finish):
    x = X.copy()
    f = finish(lambda x: ad.jvp(lambda y: (y, y, np.ones_like(y), y[::-1], X), (x,), (x,)))
    results = [*ad.tree.flatten(f(x))[0], x, X]
    for i, a in enumerate(results[:-2]):
        assert type(a) is np.ndarray and not any(np.shares_memory(a, b) for b in results[i + 1 :])
        a[:] = 7
    assert_array_equal(f(x)[0], [X, X, np.ones(3), X[::-1], X])


def test_a_stopped_value_may_be_logged():
    log = []
    ad.grad(lambda x: log.append((float(ad.stop_gradient(x * 2)), f"{x:.1f}", repr(x))) or x)(1.5)
    assert log == [(3.0, "1.5", "Traced(1.5)")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ad.grad(np.sin)(X), r"one scalar result, and got shape \(3,\)"),
        (lambda: ad.grad(lambda x: (x, x))(1.0), "has_aux"),
        (lambda: ad.grad(lambda x: None)(1.0), "no array"),
        (lambda: ad.grad(lambda x: x > 0)(1.0), "floating-point result"),
        (lambda: ad.grad(np.sin, has_aux=True)(1.0), r"\(result, aux\)"),
        (lambda: ad.grad(np.sin, 1)(1.0), "argnums"),
        (lambda: ad.grad(np.sin, (0, -1))(1.0), "argnums"),
        (lambda: ad.grad(np.sin)(1j), "real"),
        (lambda: ad.grad(3.0), "function"),
        (lambda: ad.jvp(np.sin, X, X), "tuples"),
        (lambda: ad.jvp(np.sin, (X,), (1.0,)), "shape"),
        (lambda: ad.jvp(np.sin, (X,), (X, X)), "structure"),
        (lambda: ad.vjp(lambda x: {"a": x}, X)[1]({"b": X}), "structure"),
        (lambda: ad.taylor(np.sin, 1.0, 1.0, -1), "order"),
        (lambda: ad.vmap(np.add)(X, X[:2]), r"\[2, 3\]"),
        (lambda: ad.vmap(np.add)(X, 1.0), "axis 0"),
        (lambda: ad.vmap(np.add, (0,))(X, X), "in_axes"),
        (lambda: ad.vmap(np.sin, None)(X), "one length"),
        (lambda: ad.vmap(np.sin, out_axes=None)(X), "out_axes"),
        (lambda: ad.jit(np.sin)(object()), "static_argnums"),
        (lambda: ad.jit(np.sum, static_argnums=0)([1.0]), "hashable"),
        (lambda: ad.tree_map(np.add, [X], [X, X]), "structure"),
        (lambda: ad.check_grads(np.sin, X), "tuple"),
        (lambda: ad.check_grads(np.sin, (X,), order=0), "order"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(TraceError, match=message):
        call()


def test_vmap_axes():
    a = np.arange(6.0).reshape(2, 3)
    f = ad.vmap(lambda p, k=0: (p["a"] * p["b"] + k, p["b"]), ({"a": -1, "b": None},), (1, None))
    products, shared = f({"a": a, "b": 2.0}, k=X)
    assert_array_equal(products, 2 * a + X)
    assert shared == 2
    assert_array_equal(ad.vmap(ad.vmap(np.multiply, (None, 0)), (0, None))(X, X), np.outer(X, X))
    assert_array_equal(ad.vmap(lambda: 1.0, axis_size=2)(), [1, 1])
    assert_array_equal(ad.vmap(lambda row, i: row[i])(a, np.array([-1, 0])), [2, 3])
    assert ad.vmap(np.sum)(a[:0]).shape == (0,)


def test_vmap_over_an_ensemble_of_models():
    model, x = nn.FourierMLP(1, 1, (3,), rng=0), X[:, None]
    models = [model, ad.tree_map(lambda w: 2 * w, model)]
    stacked = ad.tree_map(lambda *ws: np.stack(ws), *models)
    gradient = ad.grad(lambda m: m(x).sum())
    expected = ad.tree_map(lambda *ws: np.stack(ws), *map(gradient, models))
    assert_allclose(ad.ravel(ad.vmap(gradient)(stacked))[0], ad.ravel(expected)[0])


def test_ravel_round_trip():
    tree = {"b": np.ones((2, 1), np.float32), "a": (2.0, nn.frozen(X))}
    flat, unravel = ad.ravel(tree)
    assert_array_equal(flat, [2, 1, 1])
    back = unravel(flat)
    flat[:] = 0
    assert_array_equal(back["b"], tree["b"], strict=True)
    assert back["a"][0] == 2 and back["a"][1] is tree["a"][1]
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        unravel(np.zeros(4))


def test_jit_traces_once_for_each_signature():
    traces = []

    @ad.jit
    def f(tree, label="a"):
        traces.append(label)
        return ad.ravel(tree)[0].sum()

    x = X.copy()
    assert f([x]) == 1.5
    x[0] = 1.5
    assert (f([x]), f([2 * X]), ad.grad(lambda x: f([x]))(x)[0], len(traces)) == (2.5, 3, 1, 1)
    f([x[:2]]), f([x.astype(np.float32)]), f((x,)), f([x], label="b"), f([x], label="b")
    assert len(traces) == 5


def test_jit_does_no_graph_work_after_the_first_call(monkeypatch):
    model = nn.MLP(3, 1, (4,), rng=0)
    f = ad.jit(ad.grad(lambda m: m(X).sum()))
    first = f(model)
    monkeypatch.setattr(ad.memo.MEMO, "get", None)
    monkeypatch.setattr("pinnate.graph.node._table", None)
    second = f(model)
    monkeypatch.undo()
    ad.tree_map(assert_array_equal, first, second)


def test_jit_is_keyed_on_static_values():
    f = ad.jit(lambda x, k: (x * k, 1 / (1.0 * x * k)), static_argnames="k")
    results = [f(np.array([True]), k) for k in (1, 1.0, True, 0.0, -0.0)]
    assert [r[0].dtype.kind for r in results] == list("ifbff")
    assert [r[1][0] for r in results] == [1, 1, 1, np.inf, -np.inf]
    assert ad.jit(lambda x, n: x[:n].sum(), static_argnums=-1)(X, 2) == -0.5
    assert ad.jit(lambda x, n: x[:n].sum(), static_argnums=1)(X, n=2) == -0.5


def test_jit_sees_every_part_of_a_model():
    run = ad.jit(lambda model: model(X))
    layer = nn.Dense(3, 2, np.tanh, rng=0)
    others = [nn.Dense(3, 2, np.tanh, rng=1), layer.replace(activation=np.sin)]
    for model in [layer, *others, *nn.frozen([layer, *others])]:
        assert_allclose(run(model), model(X))


def test_jit_does_not_keep_a_traced_closure():
    cell = []
    f = ad.jit(lambda x: x * cell[-1] ** 2)
    assert [ad.grad(lambda w: cell.append(w) or f(1.0))(w) for w in (2.0, 3.0)] == [4, 6]


def test_python_numbers_do_not_widen_arrays_under_jit():
    def f(x, k):
        return np.maximum(x * (k + 1), -k), np.where(x > k, k, x), k * np.int8(2)

    for found, expected in zip(ad.jit(f)(X.astype("f"), 0.5), f(X.astype("f"), 0.5), strict=True):
        assert_array_equal(found, expected, strict=True)


def test_jit_refuses_an_unknown_device_at_once():
    with pytest.raises(DeviceError):
        ad.jit(np.sin, device="abacus")


class Foreign(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's array, it refuses to turn into NumPy's or to mix with it."""

    def __init__(self, data):
        self.data = data

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self.data, name)
        return (lambda *a, **k: Foreign(value(*a, **k))) if callable(value) else value

    def __array__(self, *args, **kwargs):
        raise TypeError("no implicit copy to the host")

    def __array_ufunc__(self, ufunc, method, *args):
        return Foreign(ufunc(*[a.data if isinstance(a, Foreign) else float(a) for a in args]))

    def __array_function__(self, function, types, args, kwargs):
        return Foreign(function(*[a.data if isinstance(a, Foreign) else a for a in args], **kwargs))


def test_eager_transforms_leave_the_work_to_the_arrays_library():
    def f(x):
        return np.sum(np.tanh(x @ np.outer(X, X)) * X)

    for transform in (ad.grad, ad.hessian):
        found = transform(f)(Foreign(X))
        assert type(found) is Foreign
        assert_allclose(found.data, transform(f)(X))
