"""Modules as immutable trees."""

import copy
import dataclasses
import pickle
from functools import partial
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pinnate import ad, nn
from pinnate import graph as g
from pinnate.ad.tracing import trace_module

X = np.array([1.0, 2.0])


class Base(nn.Module):
    def __call__(self, x):
        return self.gain * np.sum(self.w * x)


class Plain(Base):
    def __init__(self, w, gain=3):
        super().__init__()
        self.w, self.gain = w, 0
        self.gain += gain


class Derived(Plain):
    def __init__(self, w):
        super().__init__(w)
        self.act = self.identity

    def identity(self, x):
        return super().__call__(x)

    def __call__(self, x):
        return self.act(x)


class Annotated(Base):
    kind: ClassVar[str] = "annotated"
    w: np.ndarray
    gain: float = 1.5
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.gain *= 2


class AnnotatedWithInit(Base):
    w: np.ndarray
    gain: float

    def __init__(self, w):
        super().__init__()
        self.w, self.gain = w, 3.0


@dataclasses.dataclass(frozen=True)
class Decorated(Base):
    w: np.ndarray
    gain: float = 3.0


@pytest.mark.parametrize("kind", [Plain, Derived, Annotated, AnnotatedWithInit, Decorated])
def test_every_way_to_subclass(kind):
    model = kind(w=np.ones(2))
    for copied in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        gradient = ad.jit(ad.grad(lambda m: m(X)), device="numpy")(copied)
        assert type(gradient) is kind
        assert_array_equal(ad.ravel(gradient)[0], 3 * X)
        for sealed in (copied, gradient):
            with pytest.raises(AttributeError):
                sealed.w = X
    assert (model.replace(w=X)(X), model(X)) == (15, 9)


def test_mistakes_with_modules():
    with pytest.raises(TypeError, match="'w'"):
        Annotated()
    with pytest.raises(AttributeError, match="no weights"):
        Plain(X).replace(weights=X)
    with pytest.raises(AttributeError, match=r"replace\(w="):
        del Plain(X).w


def test_weights_are_found_at_any_depth():
    class Deep(nn.Module):
        def __init__(self):
            self.parts = {"method": Plain(X).__call__, "bound": [partial(np.multiply, X)]}
            self.order = np.array([1, 0])

        def __call__(self, x):
            return self.parts["method"](self.parts["bound"][0](x)[self.order])

    for finish in (lambda f: f, ad.jit):
        gradient = finish(ad.grad(lambda m: m(X)))(Deep())
        assert_array_equal(ad.ravel(gradient)[0], [6, 6, 12, 3])


@pytest.mark.parametrize("finish", [lambda f: f, partial(ad.jit, device="numpy")])
def test_frozen_arrays_never_move(finish):
    model = nn.Sequential(nn.frozen(nn.Dense(2, 2, rng=0)), nn.Dense(2, 1, rng=1))
    model = pickle.loads(pickle.dumps(copy.deepcopy(model)))

    def step(model):
        gradient = ad.grad(lambda m: m(X).sum())(model)
        return gradient, ad.tree_map(lambda dw, w: 0.9 * w - dw, gradient, model)

    gradient, moved = finish(step)(model)
    assert_array_equal(gradient[0].weight, 0)
    assert_array_equal(moved[0].weight, model[0].weight)
    assert_allclose(moved[1].weight[:, 0], 0.9 * model[1].weight[:, 0] - model[0](X))
    assert ad.ravel(moved)[0].shape == ad.ravel(gradient)[0].shape == (3,)


def test_freezing_inside_a_loss_stops_the_gradient():
    assert_array_equal(ad.grad(lambda m: nn.frozen(m)(X) * m(X))(Plain(X)).w, 45 * X)


def test_what_is_computed_from_a_frozen_array_is_not_frozen():
    fixed = nn.frozen(np.eye(2))
    for derived in (fixed + 0, X @ fixed, np.dot(fixed, fixed), fixed[0], fixed.copy()):
        assert_array_equal(ad.grad(np.sum)(derived), 1)


def test_an_mlp_traces_to_plain_products():
    model = nn.Sequential(nn.frozen(nn.Dense(2, 3, rng=0)), nn.MLP(3, 1, (4,), rng=1))
    arrays = ad.tree.trained(ad.tree.flatten(model)[0])
    x, weights = g.variable((1, 2)), [g.variable(a.shape) for a in arrays]
    output = trace_module(model, x, weights)
    assert {n.op for n in g.walk([output])} == {"var", "const", "reshape", "matmul", "add", "tanh"}
    (value,) = g.evaluate([output], {x: X[None], **dict(zip(weights, arrays, strict=True))})
    assert_allclose(value, model(X[None]))


def test_a_map_to_booleans_keeps_its_leaves():
    finite = ad.tree_map(np.isfinite, Plain(np.array([1.0, np.nan])))
    assert ad.ravel(finite)[0].tolist() == [True, False]


def test_repr_is_short():
    assert (
        repr(nn.Dense(2, 3, np.tanh))
        == "Dense(weight=float64[2, 3], bias=float64[3], activation=tanh)"
    )
