import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.quiver import Quiver

import pinnate as pn

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")


def test_points_and_normals_are_those_of_each_term():
    problem = pn.problems.get("elasticity")
    (ax,) = problem.plot().axes
    assert [text.get_text() for text in ax.get_legend().texts] == [t.name for t in problem.terms]
    clouds = [artist for artist in ax.collections if isinstance(artist, PathCollection)]
    for cloud, term in zip(clouds, problem.residuals, strict=True):
        assert term.region.contains(dict(zip("xy", cloud.get_offsets().T, strict=True))).all()
    hole = next(artist for artist in ax.collections if isinstance(artist, Quiver))
    directions = np.array([hole.U, hole.V]) / np.hypot(hole.U, hole.V)
    np.testing.assert_allclose(directions, np.array([hole.X, hole.Y]) / -0.01, atol=1e-12)


@pytest.mark.parametrize(
    ("domain", "labels"),
    [
        (pn.Box(x=(0, 1)), [("$x$", "")]),
        (pn.Time(t=(0, 1)) * pn.Sweep(k=(1e-3, 1), log=True), [("$t$", "$k$")]),
        (pn.Ball(x=0, y=0, radius=1) * pn.Time(t=(0, 1)), [("$x$", "$y$"), ("$t$", "$x$")]),
        (pn.Box({name: (0, 1) for name in "abcd"}), [("$a$", "$b$")]),
    ],
)
def test_any_number_of_coordinates(domain, labels):
    u = pn.Field("u", *domain.coords)
    edge = domain.initial if domain.boundary.is_empty else domain.boundary
    figure = pn.Problem(domain, [pn.Eq(u, 1), pn.Eq(u, 1, on=edge)]).plot()
    figure.canvas.draw()
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes] == labels
