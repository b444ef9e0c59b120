import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

from pinnate import graph as g
from pinnate.errors import ProblemError
from pinnate.expr import (
    Dummy,
    as_expr,
    coordinate_node,
    div,
    dn,
    evaluate_nodes,
    grad,
    integral,
    interpolate,
    laplacian,
    normal,
    normal_node,
    vector,
)
from pinnate.geometry import Box, Time
from pinnate.pde import Data, Eq, Field, Minimize, Unknown, expand, restore_field
from pinnate.problem import Problem

pytestmark = pytest.mark.filterwarnings("error")

DOMAIN = Box(x=(0, 1)) * Time(t=(0, 2))
x, t = DOMAIN.coords
u = Field("u", x, t)
XS = np.linspace(0, 1, 20)


def residuals(problem, solution):
    """Each term's rows, as columns, with formulas in place of the fields and unknowns."""

    def formula(node):
        if node.op != "field":
            return node
        field, part, orders = node.attr
        e = as_expr(solution[field])
        for c in problem.domain.coords:
            n = dict(zip(field.names, orders, strict=True)).get(c.name)
            e = e.d(*[c] * n) if n else e
        value = expand(e.imag if part else e.real, problem.domain.axes).nodes
        place = dict(zip(map(coordinate_node, field.names), node.args, strict=True))
        return g.substitute(value, place)[0]

    results = {}
    for r in problem.residuals:
        values = r.columns | {k.node: solution[k] for k in problem.unknowns.values()}
        if r.region:
            samples = r.region.draw(50, np.random.default_rng(0))
            values |= {coordinate_node(name): v for name, v in samples.points.items()}
            values |= {normal_node(name): v for name, v in (samples.normals or {}).items()}
        rows = evaluate_nodes(g.rewrite(r.rows, formula), values)
        results[r.name] = np.stack(np.broadcast_arrays(*rows), -1)
    return results


def assert_solved_by(problem, solution):
    for name, rows in residuals(problem, solution).items():
        assert abs(rows).max() < 1e-11, name
    wrong = {key: 1.1 * value + 0.1 for key, value in solution.items()}
    assert max(abs(rows).max() for rows in residuals(problem, wrong).values()) > 1e-3


def test_an_inverse_problem_with_an_integral():
    k, exact = Unknown("k", guess=2), np.exp(-t) * np.sin(x)
    terms = [
        Eq(u.d(t), k * u.d(x, x) + integral(u, x, 0, 1) - np.exp(-t) * (1 - np.cos(1))),
        Eq(u, exact, on=DOMAIN.initial),
        Eq(dn(u) + u, dn(exact) + exact, on=DOMAIN.boundary, weight=3, points=40),
        Data(u.d(x), np.exp(-1) * np.cos(XS), x=XS, t=1),
    ]
    problem = Problem(DOMAIN, terms)
    assert_solved_by(problem, {u: exact, k: 1.0})
    assert problem.fields == {"u": u} and problem.unknowns == {"k": k}
    names = ["equation", "u at t = 0", "dn(u) + u on boundary", "data for u_x"]
    assert [r.name for r in problem.residuals] == names
    assert [r.region for r in problem.residuals] == [DOMAIN, DOMAIN.initial, DOMAIN.boundary, None]
    assert (problem.residuals[2].weight, problem.residuals[2].points) == (3, 40)


def test_elasticity_with_tractions():
    plate = Box(x=(0, 2), y=(0, 1))
    a, b = plate.coords
    v = vector(Field("u", a, b), Field("v", a, b))
    strain = (grad(v) + grad(v).T) / 2
    stress = 2 * strain + np.trace(strain) * np.eye(2)
    clamp = plate.at(x=0)
    terms = [
        Eq(div(stress)),
        Eq(v, [0, -b], on=clamp),
        Eq(stress @ normal, np.diag([8, 0]) @ normal, on=plate.boundary - clamp),
    ]
    problem = Problem(plate, terms)
    assert_solved_by(problem, dict(zip(problem.fields.values(), (3 * a, -b), strict=True)))


def test_a_complex_residual_is_two_rows():
    ring = Box(x=(0, 2 * np.pi), periodic="x") * Time(t=(0, 1))
    a, b = ring.coords
    h, wave = Field("h", a, b, complex=True), 2 * np.exp(1j * (a + 3.5 * b))
    terms = [Eq(1j * h.d(b) + h.d(a, a) / 2 + abs(h) ** 2 * h), Eq(h, wave, on=ring.initial)]
    problem = Problem(ring, [*terms, Data(h, 2 * np.exp(1j * XS), x=XS, t=0, sigma=0.1)])
    assert [len(r.rows) for r in problem.residuals] == [2, 2, 2]
    assert_solved_by(problem, {h: wave})


def test_a_periodic_field_is_read_round_the_end():
    ring = Box(x=(1, 3), periodic="x")
    (a,) = ring.coords
    w = Field("w", a)
    (reading,) = expand(w.at(x=a + 1.5), ring.axes).nodes
    (place,) = evaluate_nodes(reading.args, {coordinate_node("x"): np.array([1.0, 2.0])})
    assert place.tolist() == [2.5, 1.5]
    Problem(ring, [Eq(w.d(a), w.at(x=a + 1.5))])


def test_a_delay_and_a_memory():
    span = Time(t=(0, 2))
    (b,), s = span.coords, Dummy("s")
    w = Field("w", b)
    delay = [Eq(w.d(b), -w.at(t=b - 1, outside=1)), Eq(w, 1, on=span.initial)]
    assert_solved_by(Problem(span, delay), {w: 1 - b + np.where(b > 1, (b - 1) ** 2 / 2, 0)})
    memory = Problem(span, [Eq(w, 1 + integral((b - s) * w.at(t=s), s, 0, b))])
    assert_solved_by(memory, {w: np.cosh(b)})


def test_two_materials_place_their_own_equations():
    square, lower = Box(x=(0, 1), y=(0, 1)), Box(x=(0, 1), y=(0, 0.5))
    upper, interface = square - lower, lower.at(y=0.5)
    a, b = square.coords
    t1, t2 = Field("T1", a, b, on=lower), Field("T2", a, b, on=upper)
    terms = [
        Eq(laplacian(t1)),
        Eq(laplacian(t2)),
        Eq(t1, t2, on=interface),
        Eq(1.38 * dn(t1), 400 * dn(t2), on=interface),
        Eq(t1, 293.15, on=square.at(y=0)),
        Eq(400 * dn(t2), 200, on=square.at(y=1)),
        [Eq(dn(f), 0, on=f.on.at(x=0) | f.on.at(x=1)) for f in (t1, t2)],
    ]
    problem = Problem(square, terms)
    assert [r.region.bounds["y"] for r in problem.residuals[:2]] == [(0, 0.5), (0.5, 1)]
    assert [r.name for r in problem.residuals[:2]] == ["equation #1", "equation #2"]
    below = 293.15 + 200 * b / 1.38
    assert_solved_by(problem, {t1: below, t2: below.at(y=0.5) + (b - 0.5) / 2})
    with pytest.raises(ProblemError, match="different regions"):
        Problem(square, [Eq(t1, t2)])


def test_a_table_of_a_field_leaves_only_ordinary_ops():
    grid = np.linspace(-1, 4, 9)
    k = interpolate(1 + grid**2, T=grid).at(T=u)
    terms = [Eq((k * u.d(x)).d(x), 2 * (x + t)), Eq(u, x + t, on=DOMAIN.boundary)]
    problem = Problem(DOMAIN, terms)
    assert "within" not in {node.op for node in g.walk(problem.residuals[0].rows)}
    assert_solved_by(problem, {u: x + t})


def test_terms_of_no_coordinate_have_no_region():
    energy = Minimize(integral(u**2, over=DOMAIN))
    problem = Problem(DOMAIN, [energy, Eq(u.at(x=0.5, t=1), 2)])
    assert [(r.kind, r.region) for r in problem.residuals] == [
        ("minimize", None),
        ("equation", None),
    ]
    np.testing.assert_allclose(list(residuals(problem, {u: x}).values()), [[2 / 3], [-1.5]])


@pytest.mark.parametrize("values", [(20,), (20, 1), (1, 20)])
@pytest.mark.parametrize("places", [(20,), (20, 1)])
def test_columns_and_flat_arrays_are_the_same_data(values, places):
    data = Data(u, (XS**2).reshape(values), x=XS.reshape(places), t=XS, sigma=(1 + XS)[:, None])
    rows = residuals(Problem(DOMAIN, data), {u: x + t})["data for u"]
    np.testing.assert_allclose(rows[:, 0], (2 * XS - XS**2) / (1 + XS))


def test_data_on_a_grid_and_of_a_vector():
    times = np.array([0.0, 1, 2])
    on_grid = Data(u, XS[:, None] * times, {x: XS[:, None], "t": times})
    pairs = Data(vector(u, u.d(t)), np.c_[2 * XS, XS], x=XS, t=2, sigma=[0.1, 0.5])
    problem = Problem(DOMAIN, [on_grid, pairs])
    assert_solved_by(problem, {u: x * t})
    np.testing.assert_allclose(
        residuals(problem, {u: x * t + t})[problem.residuals[1].name][3], [20, 2]
    )


def test_data_are_copied():
    values = XS.copy()
    data = Data(u, values, x=values, t=0)
    values[:] = 7
    assert_solved_by(Problem(DOMAIN, data), {u: x})


def test_a_transform_may_hold_unknowns():
    k = Unknown("k")
    w = Field("w", x, transform=lambda n: k + x * n)
    assert Problem(DOMAIN, Data(w, XS, x=XS)).unknowns == {"k": k}
    (node,) = w.apply_transform([g.constant(3.0)])
    assert g.evaluate([node], {k.node: 1.0, coordinate_node("x"): 2.0}) == [7]
    raw = g.variable()
    assert w.has_transform and not u.has_transform and u.apply_transform([raw]) == (raw,)


@pytest.mark.parametrize("exact", [x * t, lambda x, t: x * t, lambda t, x: (x * t)[:, None]])
def test_exact_solutions(exact):
    problem = Problem(DOMAIN, Eq(u, x * t), exact={u: exact})
    np.testing.assert_allclose(problem.exact["u"]({"x": XS, "t": XS}), XS**2)
    assert list(problem.exact) == ["u"]


def test_an_exact_function_gets_the_coordinates_that_it_asks_for():
    q = Field("q", x)
    exact = {"u": lambda x: x, q: lambda x, t: x + 0 * t}
    problem = Problem(DOMAIN, [Eq(u, q), Eq(q, x)], exact=exact)
    np.testing.assert_array_equal(problem.exact["u"]({"x": XS, "t": XS / 2}), XS)
    np.testing.assert_array_equal(problem.exact["q"]({"x": XS}), XS)


def test_a_restored_field_differentiates_like_the_first():
    q = restore_field("q", DOMAIN.axes[:1], True, DOMAIN.axes)
    shape, is_complex, nodes = expand(grad(q), DOMAIN.axes)
    assert (shape, is_complex) == ((1,), True)
    assert [node.attr[1:] for node in nodes] == [(0, (1,)), (1, (1,))]


def test_printing():
    psi, nu = Field("psi_1", x, t), Unknown("nu")
    terms = [
        Eq(psi.d(t) + psi * psi.d(x), nu * laplacian(psi), name="50% of_it"),
        Eq(psi, -np.sin(np.pi * x), on=DOMAIN.initial),
        Data(psi, XS, x=XS, t=1),
        Minimize(integral(psi**2, over=DOMAIN.boundary)),
    ]
    problem = Problem(DOMAIN, terms, name="shock")
    lines = str(problem).splitlines()
    assert lines[0] == "shock: find psi_1(x, t), nu for 0 <= x <= 1, 0 <= t <= 2"
    assert lines[1].endswith("psi_1_t + psi_1*psi_1_x = nu*laplacian(psi_1)")
    assert lines[2].endswith("psi_1 = -sin(pi*x) at t = 0")
    assert r"\nu \, \Delta {\psi_{1}}" in problem._repr_latex_()
    assert "%" not in problem._repr_latex_()
    for term in terms:
        MathTextParser("path").parse(term._repr_latex_())
