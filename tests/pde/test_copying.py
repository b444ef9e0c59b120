"""A problem can be copied and sent to another process, and is freed once it is dropped."""

import copy
import gc
import multiprocessing
import pickle
import weakref
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pinnate as pn
from pinnate import ad, nn
from pinnate import graph as g
from pinnate.graph import node

pytestmark = pytest.mark.filterwarnings("ignore::pinnate.PinnateWarning")


def unpickled(value):
    return pickle.loads(pickle.dumps(value))


each_way = pytest.mark.parametrize("twin_of", [copy.deepcopy, unpickled])


@ad.custom_jvp
def wobble(x):
    return np.sin(x)


@wobble.defjvp
def _(primals, tangents):
    # Not the derivative of the sine, so that a lost rule shows.
    return wobble(*primals), (2 + wobble(*primals)) * tangents[0]


def falling(t):
    return np.exp(-t)


def decay(exact=falling, network=None, settings=None):
    domain = pn.Time(t=(0, 1))
    (t,) = domain.coords
    u = pn.Field("u", t, network=network)
    terms = [pn.Eq(u.d(t), -u), pn.Eq(u, 1, on=domain.initial)]
    return pn.Problem(domain, terms, exact={u: exact}, settings=settings)


def custom_network():
    return decay(network=partial(nn.MLP, hidden=(3,), activation=wobble))


def inverse():
    domain = pn.Box(x=(0, 2))
    (x,) = domain.coords
    k = pn.Unknown("k", guess=2.0, positive=True)
    u = pn.Field("u", x, transform=lambda n: k + x * n)
    c = pn.Field("c", x, on=domain.where(x < 1), positive=True)
    source = pn.interpolate([1.0, 2.0, 4.0], x=[0, 1, 2], method="linear")
    terms = [
        pn.Eq(k * u.d(x), source),
        pn.Eq(c, 1 + np.sum(pn.vector(u, x)[::-1]) ** 2),
        pn.Data(u, [2.5, 3.0], x=[0.5, 1.5], sigma=0.1),
    ]
    return pn.Problem(domain, terms, exact={u: 2 + x, k: 2})


def complex_integral():
    domain, s = pn.Time(t=(0, 1)), pn.Dummy("s")
    (t,) = domain.coords
    h = pn.Field("h", t, complex=True)
    return pn.Problem(domain, [pn.Eq(h, 1 + 1j * pn.integral(h.at(t=s), s, 0, t))])


def energy():
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u = pn.Field("u", x, transform=lambda n: x * (1 - x) * n)
    return pn.Problem(domain, [pn.Minimize(pn.integral(u.d(x) ** 2 / 2 - u, over=domain))])


def solved(problem):
    return pn.solve(problem, steps=2, network=(4,), device="numpy", seed=1)


def outcome(solution, fields):
    values = [solution(u, **{u.names[0]: [0.25, 0.75]}).tolist() for u in fields]
    return values, solution.report.unknowns, solution.report.relative_l2


def solved_outcome(problem, *fields):
    return outcome(solved(problem), fields)


@pytest.mark.parametrize("make", [custom_network, inverse, complex_integral, energy])
def test_a_copy_solves_to_the_same_bits(make):
    problem = make()
    fields = list(problem.fields.values())
    twins = [twin_of((problem, fields)) for twin_of in (copy.deepcopy, unpickled)]
    expected = solved_outcome(problem, *fields)
    for twin, own in twins:
        assert all(a is twin.fields[a.name] and a is not problem.fields[a.name] for a in own)
        solution = solved(twin)
        assert outcome(solution, own) == outcome(solution, fields) == expected


def test_a_problem_goes_to_a_fresh_process():
    problem = inverse()
    expected = solved_outcome(problem, problem.fields["u"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        # The function is the package's own, since a fresh process cannot import this file.
        options = {"steps": 2, "network": (4,), "device": "numpy", "seed": 1}
        solution = pool.submit(pn.solve, problem, **options).result()
    assert outcome(solution, [problem.fields["u"]]) == expected


@pytest.mark.parametrize("name", pn.problems.names())
def test_every_bundled_problem_can_be_copied(name):
    problem = pn.problems.get(name)
    twin = unpickled(copy.deepcopy(unpickled(problem)))
    assert type(twin) is pn.Problem and repr(twin) == repr(problem)
    assert twin.domain == problem.domain and twin.settings == problem.settings
    assert twin.exact.keys() == problem.exact.keys()


@each_way
def test_a_copy_is_independent_and_its_symbols_make_new_problems(twin_of):
    problem = inverse()
    u, twin = twin_of((problem.fields["u"], problem))
    twin.unknowns["k"].guess, twin.settings["steps"] = 5.0, 1
    assert problem.unknowns["k"].guess == 2 and not problem.settings
    wider = pn.Problem(twin.domain, [*twin.terms, pn.Eq(u.at(x=2), 4)])
    assert wider.fields["u"] is u


@each_way
def test_a_long_sum_is_copied_without_recursion(twin_of):
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u, total = pn.Field("u", x), sum([x] * 3000)
    twin, same = twin_of((pn.Problem(domain, [pn.Eq(u, total)]), total))
    assert same.tree is total.tree is twin.terms[0].rhs.tree


@each_way
def test_a_region_of_many_steps_is_copied_without_recursion(twin_of):
    line = pn.Box(x=(0, 1))
    for _ in range(400):  # each is equal to the one before
        line = line - pn.Box(x=(2, 3))
    twin = twin_of(twin_of(line.boundary))
    assert twin == line.boundary
    assert_array_equal(twin.sample(4)["x"], line.boundary.sample(4)["x"])


@each_way
def test_lambdas_go_with_the_problem(twin_of):
    rate = 1.0
    problem = decay(
        exact=lambda t: np.exp(-rate * t),
        network=lambda *sizes, rng: nn.MLP(*sizes, (3,), rng=rng),
        settings={"callback": lambda progress: progress.step == 1},
    )
    twin = twin_of(twin_of(copy.copy(problem)))
    assert solved_outcome(twin, twin.fields["u"]) == solved_outcome(problem, problem.fields["u"])
    assert solved(twin).report.stop_reason == "callback"


class Study:
    def __init__(self):
        self.problem = decay(exact=self.exact)

    def exact(self, t):
        return np.exp(-t)


@each_way
def test_the_exact_solution_may_lead_back_to_the_problem(twin_of):
    assert twin_of(Study().problem).exact["u"]({"t": np.zeros(1)}) == 1


def weak_parts(problem):
    parts = [problem, problem.domain, *problem.fields.values(), *problem.unknowns.values()]
    parts += [*problem.task.regions.values(), *[t.on for t in problem.terms if t.on is not None]]
    parts += [t.values for t in problem.terms if isinstance(t, pn.Data)]
    return list(map(weakref.ref, parts))


@pytest.mark.parametrize("make", [inverse, complex_integral, energy])
@pytest.mark.parametrize("use", [unpickled, solved])
def test_a_dropped_problem_is_freed(make, use):
    gc.collect()
    before = set(node._table)
    problem = make()
    parts = weak_parts(problem)
    use(problem)
    del problem
    gc.collect()
    assert [part() for part in parts if part() is not None] == []
    assert set(node._table) <= before


def test_nodes_whose_parts_have_one_hash_stay_apart_and_interned():
    assert hash(-1) == hash(-2)
    first, second = g.symbol(-1), g.symbol(-2)
    assert (first.attr, second.attr) == (-1, -2)
    del first
    assert g.symbol(-2) is second and g.symbol(-1).attr == -1
