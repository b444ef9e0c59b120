"""Seeded random graphs over the whole op table, with values that stay moderate."""

import numpy as np

from pinnate import graph as g

_BOUNDED = ("tanh", "sin", "cos", "sigmoid", "arctan", "erf", "erfc", "softplus", "arcsinh", "abs")
_ON_UNIT_INTERVAL = ("exp", "expm1", "sinh", "cosh", "tan", "arcsin", "arccos", "arctanh", "log1p")
_ABOVE_ONE = ("sqrt", "cbrt", "log", "arccosh")
_BINARY = ("add", "sub", "mul", "maximum", "minimum", "hypot")


class RandomGraph:
    """Grows matrices from `starts`. `weight(*shape)` makes an input that every point shares."""

    def __init__(self, seed, starts, weight):
        self.rng = np.random.default_rng(seed)
        self.nodes = list(starts)
        self.weight = weight

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def width(self):
        return int(self.rng.integers(1, 12))

    def like(self, x):
        """Another node that broadcasts against `x`."""
        fits = [y for y in self.nodes if y is not x and y.shape in (x.shape, (1, x.shape[1]))]
        return self.pick(fits) if fits else self.weight(1, x.shape[1])

    def grow(self, count):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        for i in self.rng.permutation(max(count, len(moves)))[:count]:
            self.nodes.append(moves[i % len(moves)](self.pick(self.nodes[-3:])))
        totals = [g.reduce("sum", g.apply("tanh", x), (0, 1)) for x in self.nodes]
        return [g.reshape(g.total(totals[k::2]), ()) for k in range(2)]

    def move_bounded(self, x):
        return g.apply(self.pick(_BOUNDED), x)

    def move_restricted(self, x):
        small = g.mul(0.7, g.apply("tanh", x))
        large = g.apply(self.pick(_ABOVE_ONE), g.add(2, small))
        return g.mul(g.apply(self.pick(_ON_UNIT_INTERVAL), small), large)

    def move_binary(self, x):
        return g.apply(self.pick(_BINARY), x, self.like(x))

    def move_positive_base(self, x):
        base = g.add(2, g.apply("sin", self.like(x)))
        op = self.pick(("div", "pow", "arctan2"))
        return g.apply(op, *[g.apply("tanh", x), base][:: -1 if op == "pow" else 1])

    def move_where(self, x):
        y = self.like(x)
        either = g.apply(self.pick(("and", "or")), g.apply("lt", x, 0.3), g.apply("le", y, 0.1))
        return g.add(g.where(g.apply("not", either), x, g.neg(y)), g.cast(either, x.dtype))

    def move_dense(self, x):
        n = self.width()
        return g.apply("tanh", g.add(g.matmul(x, self.weight(x.shape[1], n)), self.weight(n)))

    def move_transposed_weights(self, x):
        return g.matmul(x, g.matrix_transpose(self.weight(self.width(), x.shape[1])))

    def move_left_product(self, x):
        return g.matmul(self.weight(int(self.rng.integers(1, 4)), x.shape[0]), x)

    def move_normalised_weights(self, x):
        v = self.weight(x.shape[1], self.width())
        norm = g.apply("sqrt", g.add(1, g.reduce("sum", g.mul(v, v), [0])))
        return g.matmul(x, g.div(g.mul(self.weight(v.shape[1]), v), norm))

    def move_constant_matrix(self, x):
        matrix = self.rng.standard_normal((x.shape[1], self.width()))
        return g.apply("sin", g.matmul(x, g.constant(matrix, x.dtype)))

    def move_gram(self, x):
        return g.apply("tanh", g.matmul(x, g.matrix_transpose(g.add(x, self.like(x)))))

    def move_concat(self, x):
        return g.concat([x, self.weight(x.shape[0], 2), g.apply("cos", x)], 1)

    def move_slice(self, x):
        part = range(x.shape[1])[self.pick([np.s_[::2], np.s_[::-1], np.s_[-3:]])]
        return g.slice_(x, g.along(x.shape, 1, part))

    def move_pad(self, x):
        return g.embed(
            x, g.along(x.shape, 1, range(1, x.shape[1] + 1)), (x.shape[0], x.shape[1] + 2)
        )

    def move_reduce(self, x):
        return g.sub(x, g.mul(0.3, g.reduce(self.pick(("sum", "max")), x, [self.pick((0, 1, 1))])))

    def move_cumsum(self, x):
        return g.mul(0.5, g.cumsum(x, self.pick((0, 1))))

    def move_fixed_gather(self, x):
        index = g.constant(self.rng.integers(x.shape[1], size=self.width()))
        return g.matrix_transpose(g.gather(g.matrix_transpose(x), index))

    def move_look_up(self, x):
        index = g.cast(g.apply("floor", g.add(2.1, g.mul(2, g.apply("tanh", x)))), np.int64)
        table = self.pick([self.weight(5), g.constant(self.rng.standard_normal(5), x.dtype)])
        return g.mul(g.gather(table, index), x)

    def move_custom(self, x):
        return g.custom(g.apply("tanh", x), [x], lambda inputs, tangents: g.mul(0.5, tangents[0]))
