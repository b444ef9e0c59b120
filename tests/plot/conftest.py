import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot as plt

import pinnate as pn

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def quickly():
    """Pictures are compared with the solution's own values, so it need not be accurate."""

    def solve(problem, steps=2):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pn.PinnateWarning)
            return pn.solve(problem, steps=steps, network=(8,), points=200)

    return solve


@pytest.fixture(scope="session")
def diffusion(quickly):
    return quickly(pn.problems.get("inverse_diffusion"), 12)


@pytest.fixture(scope="session")
def fit(quickly):
    """A solution whose one field, u, is fitted to a formula of the domain's coordinates."""

    def solve(domain, formula, **options):
        u = pn.Field("u", *domain.coords, **options)
        target = formula(*domain.coords)
        return quickly(pn.Problem(domain, [pn.Eq(u, target)], exact={u: target}), 8)

    return solve


@pytest.fixture(scope="session")
def plate(fit):
    domain = pn.Box(x=(0, 2), y=(0, 1)) - pn.Ball(x=0.5, y=0.5, radius=0.25)
    return fit(domain, lambda x, y: x - 0.5 + np.sin(y) / 10)
