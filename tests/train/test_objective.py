"""The lowered loss: its values against the equations, and its derivatives against differences."""

import numpy as np
import pytest
from small_problems import rod

import pinnate as pn
from pinnate import graph as g
from pinnate import nn
from pinnate.ansatz.collapse import collapse

pytestmark = pytest.mark.filterwarnings("ignore::pinnate.PinnateWarning")

DOMAIN = pn.Box(x=(1, 3), y=(0, 2), periodic="y") * pn.Time(t=(0, 1))
x, y, t = DOMAIN.coords
u, v = pn.Field("u", x, y, t), pn.Field("v", x, y, t)
h = pn.Field("h", x, t, complex=True)
c = pn.Field("c", x, positive=True, transform=lambda n: x * n)
k, s = pn.Unknown("k", guess=0.7, positive=True), pn.Dummy("s")

RESIDUALS = {
    "heat": u.d(t) - k * pn.laplacian(u) - np.sin(x),
    "variable coefficients": pn.div((1 + x * t) * pn.grad(u)) + x * u.d(x, y) + 1,
    "nonlinear diffusion": pn.div((1 + u**2) * pn.grad(u)) - 1,
    "flow": pn.advect(pn.vector(u, v), pn.vector(u, v))
    - pn.laplacian(pn.vector(u, v))
    + pn.vector(x, 1),
    "switch on a derivative": np.where(u.d(x, x) > 0, 1, 2) * u.d(x, x) + u.d(y, y) + u.d(t) - 1,
    "fourth order": u.d(x, x, y, y) + u.d(t, t) + u.d(x, x) - 1,
    "complex": 1j * h.d(t) + h.d(x, x) + abs(h) ** 2 * h - 1,
    "transformed": c.d(x, x) + c.d(x) * k - 1,
    "elsewhere": x * pn.laplacian(u).at(x=4 - x) + u.d(t).at(t=t / 2) - 1,
    "integral": u + k * pn.integral(s * pn.laplacian(u).at(t=s), s, 0, t) ** 2 - 1,
    "shared integral": c * pn.integral(c**2, x, 1, 3) - x,
    "nested integrals": c - pn.integral(s * pn.integral(c.at(x=s) * c, x, 1, 3), s, 1, x),
}


def objective(e, **settings):
    problem = pn.Problem(DOMAIN, [pn.Eq(e, 0, name="e")])
    return pn.Objective(problem, **{"network": (5, 4), "points": 13} | settings)


@pytest.mark.parametrize("e", RESIDUALS.values(), ids=RESIDUALS)
def test_derivatives_agree_with_differences_and_with_numpy(e):
    compiled, reference = objective(e), objective(e, device="numpy")
    p = compiled.parameters
    residuals, jacobian = compiled.residuals(p), compiled.jacobian(p)
    loss, gradient = compiled.loss_and_grad(p)
    assert loss == pytest.approx(residuals @ residuals)
    np.testing.assert_allclose(gradient, 2 * residuals @ jacobian, atol=1e-12 * abs(gradient).max())
    np.testing.assert_allclose(residuals, reference.residuals(p), rtol=1e-10, atol=1e-13)
    np.testing.assert_allclose(jacobian, reference.jacobian(p), atol=1e-12)
    step = 1e-6 * np.random.default_rng(0).normal(size=len(p))
    difference = (compiled.residuals(p + step) - compiled.residuals(p - step)) / 2
    np.testing.assert_allclose(jacobian @ step, difference, atol=1e-6 * abs(difference).max())


def test_collapsed_channels_equal_the_separate_derivatives():
    own = objective(u + v + k)
    solution, points = own.solution(own.parameters), DOMAIN.sample(7)
    parts = {
        n: solution(e, points) for n, e in enumerate([u.d(t), u.d(x, x), u.d(y, y), u.d(x, y)])
    }
    whole = solution(u.d(t) - k * pn.laplacian(u) + x * u.d(x, y), points)
    expected = parts[0] - 0.7 * (parts[1] + parts[2]) + points["x"] * parts[3]
    np.testing.assert_allclose(whole, expected, rtol=1e-12)
    mirrored = points | {"x": 4 - points["x"]}
    np.testing.assert_allclose(
        solution(x * pn.laplacian(u).at(x=4 - x), points),
        points["x"] * (solution(u.d(x, x), mirrored) + solution(u.d(y, y), mirrored)),
    )


def test_a_laplacian_takes_two_channels_more_than_its_dimension():
    domain = pn.Box({f"x{i}": (0, 1) for i in range(10)})
    field = pn.Field("w", *domain.coords)
    own = pn.Objective(pn.Problem(domain, [pn.Eq(pn.laplacian(field), 1)]), network=(7, 7))
    rows = own._loss.ansatz.realise(own._loss.task.residuals[0].rows)
    assert sum(n.op == "matmul" and n.shape == (1, 7) for n in g.walk(rows)) == 12


def test_derivatives_stay_apart_where_collapsing_would_cost_more():
    rows = pn.problems.get("elasticity").residuals[0].rows
    assert [combinations for _, combinations in collapse(rows)] == [[], []]


def test_periodic_coordinates_are_periodic_to_rounding():
    own = objective(u)
    ends = own.solution(own.parameters)(u.d(y), x=2, y=[0, 2], t=0.3)
    assert ends[0] == pytest.approx(ends[1], rel=1e-13)


def test_a_weight_multiplies_the_mean_square():
    plain, heavy = (
        pn.Objective(pn.Problem(DOMAIN, [pn.Eq(u, x, weight=w)]), network=(4,)) for w in (1, 9)
    )
    p = plain.parameters
    assert heavy.loss_and_grad(p)[0] == pytest.approx(9 * plain.loss_and_grad(p)[0])


def test_parameters_may_be_changed_in_place():
    own = objective(RESIDUALS["shared integral"])
    p = own.parameters.copy()
    before = own.loss_and_grad(p)[0]
    p += 0.1
    assert (
        before
        != own.loss_and_grad(p)[0]
        == objective(RESIDUALS["shared integral"]).loss_and_grad(p)[0]
    )
    with pytest.raises(pn.ProblemError, match="flat array of shape"):
        own.residuals(p[1:])


def test_scipy_can_drive_it():
    from scipy.optimize import least_squares

    own = pn.Objective(rod(), network=(8,), points=64)
    fit = least_squares(own.residuals, own.parameters, own.jacobian, max_nfev=100)
    assert own.solution(fit.x).report.relative_l2["u"] < 1e-4


def test_an_energy_has_a_gradient_and_no_residuals():
    own = pn.Objective(pn.problems.get("ritz_poisson"), network=(5, 4))
    p, step = own.parameters, 1e-6 * np.random.default_rng(0).normal(size=len(own.parameters))
    difference = (own.loss_and_grad(p + step)[0] - own.loss_and_grad(p - step)[0]) / 2
    assert own.loss_and_grad(p)[1] @ step == pytest.approx(difference, rel=1e-6)
    with pytest.raises(pn.ProblemError, match="Minimize"):
        own.residuals(p)


class Centred(nn.Module):
    def __init__(self, n_in, n_out, rng):
        self.layer = nn.Dense(n_in, n_out, rng=rng)

    def __call__(self, x):
        return self.layer(x - x.mean(0))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Centred, "couples the points"),
        (
            lambda n_in, n_out, rng: nn.Sequential(nn.Dense(n_in, n_out), nn.BatchNorm(n_out)),
            "couples",
        ),
        (lambda n_in, n_out, rng: nn.MLP(n_in, 7, rng=rng), "must map shape"),
        (lambda n_in, n_out, rng: nn.frozen(nn.MLP(n_in, n_out, rng=rng)), "no weights"),
        (lambda n_in, n_out, rng: nn.MLP(n_in, n_out, activation=nn.elu, rng=rng), "kinks"),
    ],
)
def test_unfit_networks_are_refused(network, message):
    with pytest.raises(pn.ProblemError, match=message):
        objective(u.d(x, x, x) - 1, network=network)


def test_too_many_channels_are_refused():
    domain = pn.Box({f"x{i}": (0, 1) for i in range(8)})
    mixed = pn.Field("w", *domain.coords).d(*domain.coords)
    with pytest.raises(pn.ProblemError, match="256 channels, and the limit is 64"):
        pn.Objective(pn.Problem(domain, [pn.Eq(mixed, 1)]))
