"""The shape of schedules, which is what makes them fast and keeps their memory small."""

from collections import Counter

from point_programs import Builder, burgers, poisson, scalars

from pinnate import graph as g
from pinnate.backends.schedule.plan import Schedules


def test_each_layer_is_one_loop_and_one_product_in_each_direction():
    steps = Schedules(poisson(3, [16] * 4)).pullback.steps
    wide = [step for step in steps if step.results[0].size == 16]
    assert Counter("loop" if s.formula else s.results[0].op for s in wide) == {
        "loop": 8,
        "product": 6,
    }
    assert {len(s.results) for s in wide if not s.formula} == {5}  # a value, 3 slopes, a Laplacian


def test_values_alone_need_no_more_memory_with_more_layers():
    assert len({Schedules(burgers([32] * depth)).values.height for depth in (3, 9)}) == 1


def test_normalised_weights_form_no_outer_product_at_each_point():
    b = Builder(2)
    v = b.weight(100, 100)
    weights = g.div(g.mul(b.weight(100), v), g.apply("sqrt", g.reduce("sum", g.mul(v, v), [0])))
    h = g.matmul(g.apply("tanh", b.dense(b.inputs(), 100)), weights)
    (u,) = scalars(b.dense(g.apply("tanh", h), 1))
    assert Schedules(b.program([b.d(u, 0)])).pullback.height < v.size / 4
