"""The rule in time, and the iteration."""

import numpy as np
import pytest

from pinnate.marching.anderson import Anderson
from pinnate.marching.radau import Step, polynomials, radau


@pytest.mark.parametrize("stages", [5, 9, 14])
def test_the_rule_is_exact_to_its_order(stages):
    rule = radau(stages)
    np.testing.assert_allclose(
        rule.derivative @ rule.nodes**stages, stages * rule.nodes ** (stages - 1), atol=1e-11
    )
    assert rule.weights @ rule.nodes ** (2 * stages - 2) == pytest.approx(1 / (2 * stages - 1))


def test_a_second_order_weight_is_kept_with_its_derivatives():
    step = Step(radau(5), 1.0, 3.0, np.array([[1.0], [2.0], [0.0]]), np.array([2]))
    increments = np.random.default_rng(0).normal(size=(5, 1))
    modes, jets = step.smooth_modes(increments), step.jets(increments)
    for order in (0, 1):
        ends = polynomials(np.array([0.0, 1.0]), 6, order) @ modes / step.length**order
        np.testing.assert_allclose(ends, [step.state[order], jets[order, -1]])
    np.testing.assert_allclose(polynomials(step.rule.nodes, 6, 2) @ modes / step.length**2, jets[2])


def test_anderson_solves_a_linear_system_that_plain_iteration_does_not():
    matrix, x = np.diag([3.0, -2.0, 0.5, 7.0]), np.zeros(4)
    anderson = Anderson(6, 4)
    for _ in range(5):
        change = 1 - matrix @ x
        x = anderson.next(x + change, change)
    np.testing.assert_allclose(matrix @ x, 1)
