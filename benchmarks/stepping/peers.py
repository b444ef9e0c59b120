"""The same loss and gradient in JAX and PyTorch, in each way that they offer.

A `case` comes from `ours.Gradient.export`. It holds pinnate's points, weights and scaling.
"""

import importlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .workers import Contender


class Field(NamedTuple):
    value: Any
    slopes: list
    laplacian: Any
    fourth: Any

    def slope(self, axis):
        return self.slopes[axis]


class Forward:
    """A value with its gradient and its Laplacian over the first `space` inputs."""

    def __init__(self, value, gradient, laplacian, space):
        self.value, self.gradient, self.laplacian, self.space = value, gradient, laplacian, space

    @property
    def parts(self):
        return self.value, self.gradient, self.laplacian

    def _dot(self, other):
        return (self.gradient[: self.space] * other.gradient[: self.space]).sum(0)

    def __matmul__(self, matrix):
        return Forward(*[part @ matrix for part in self.parts], self.space)

    def __add__(self, other):
        if isinstance(other, Forward):
            return Forward(
                *[a + b for a, b in zip(self.parts, other.parts, strict=True)], self.space
            )
        return Forward(self.value + other, *self.parts[1:], self.space)

    def __sub__(self, other):
        return Forward(*[a - b for a, b in zip(self.parts, other.parts, strict=True)], self.space)

    def __mul__(self, other):
        gradient = self.gradient * other.value + self.value * other.gradient
        second = self.laplacian * other.value + self.value * other.laplacian + 2 * self._dot(other)
        return Forward(self.value * other.value, gradient, second, self.space)

    def through(self, value, slope, curvature):
        second = slope * self.laplacian + curvature * self._dot(self)
        return Forward(value, slope * self.gradient, second, self.space)


class ForwardOps:
    """What a network needs of an array module, for `Forward` values."""

    def __init__(self, xp):
        self.xp = xp

    def tanh(self, z):
        y = self.xp.tanh(z.value)
        slope = 1 - y * y
        return z.through(y, slope, -2 * y * slope)

    def sin(self, z):
        y = self.xp.sin(z.value)
        return z.through(y, self.xp.cos(z.value), -y)

    def cos(self, z):
        y = self.xp.cos(z.value)
        return z.through(y, -self.xp.sin(z.value), -y)

    def concatenate(self, zs, axis):
        parts = zip(*[z.parts for z in zs], strict=True)
        return Forward(*[self.xp.concatenate(part, axis) for part in parts], zs[0].space)


def network(xp, weights, frequencies, x):
    layers = list(zip(weights[::2], weights[1::2], strict=True))
    if frequencies is not None:
        phase = x @ frequencies
        x = xp.concatenate([xp.cos(phase), xp.sin(phase)], -1)
        u, v = (xp.tanh(x @ w + b) for w, b in layers[:2])
        gap, layers = v - u, layers[2:]
    for w, b in layers[:-1]:
        x = xp.tanh(x @ w + b)
        if frequencies is not None:
            x = u + x * gap
    return x @ layers[-1][0] + layers[-1][1]


# Each formulation takes the array module, the network (of a module and points), the points and the
# workload. It returns the values, the slopes, the Laplacians and any fourth derivatives, each with
# a column for each field.


def forward_laplacian(xp, net, x, workload):
    seeds = xp.diag(xp.ones_like(x[0]))[:, None, :]
    return *net(ForwardOps(xp), Forward(x, seeds, 0 * x[:1], len(workload.space))).parts, None


def _from_series(series, xp, x, workload):
    """`series(direction, order)` lists the derivatives along a direction, from order 0."""
    import jax

    directions = xp.eye(x.shape[1], dtype=x.dtype)
    along_space = partial(series, order=workload.order)
    if len(workload.space) > 2:
        found = jax.vmap(along_space)(directions[: len(workload.space)])
    else:  # where a loop is faster
        found = list(zip(*[along_space(directions[i]) for i in workload.space], strict=True))
    in_time = [series(directions[-1], order=1)[1]] if workload.timed else []
    laplacian = sum(found[2]) if len(workload.space) <= 2 else found[2].sum(0)
    return found[0][0], [*found[1], *in_time], laplacian, found[-1][0]


def nested_jvp(xp, net, x, workload):
    import jax

    def series(direction, order):
        def up_to(k, x):
            if not k:
                return [net(xp, x)]
            lower, higher = jax.jvp(partial(up_to, k - 1), (x,), (direction + xp.zeros_like(x),))
            return [*lower, higher[-1]]

        return up_to(order, x)

    return _from_series(series, xp, x, workload)


def jet(xp, net, x, workload):
    from jax.experimental.jet import jet as taylor

    def series(direction, order):
        zero = xp.zeros_like(x)
        value, terms = taylor(partial(net, xp), (x,), ([direction + zero, *[zero] * (order - 1)],))
        return [value, *terms]

    return _from_series(series, xp, x, workload)


def forward_over_reverse(xp, net, x, workload):
    import jax

    def at(point):
        f, directions = partial(net, xp), xp.eye(len(point), dtype=point.dtype)

        def higher(h, direction):
            return lambda p: jax.jvp(h, (p,), (direction,))[1]

        def second(direction):
            return higher(lambda p: jax.jacrev(f)(p) @ direction, direction)

        laplacian = jax.vmap(lambda e: second(e)(point))(directions[: len(workload.space)]).sum(0)
        fourth = higher(higher(second(directions[0]), directions[0]), directions[0])
        return (
            f(point),
            list(jax.jacrev(f)(point).T),
            laplacian,
            fourth(point) if workload.order == 4 else None,
        )

    return jax.vmap(at)(x)


def nested_autograd(xp, net, x, workload):
    def gradient(y):
        return xp.autograd.grad(y.sum(), x, create_graph=True)[0]

    x = x.detach().requires_grad_()
    value = net(xp, x)
    slopes = [gradient(u) for u in value.T]
    # A pressure, the third field, needs no Laplacian.
    seconds = [sum(gradient(s[:, i])[:, i] for i in workload.space) for s in slopes[:2]]
    laplacian = xp.stack(seconds + [value[:, 0]] * (len(slopes) - len(seconds)), 1)
    fourth = gradient(gradient(laplacian)[:, 0])[:, :1] if workload.order == 4 else None
    return value, list(xp.stack(slopes, 2).transpose(0, 1)), laplacian, fourth


FORMULATIONS = {
    "JAX": (nested_jvp, forward_over_reverse, jet, forward_laplacian),
    "PyTorch": (nested_autograd, forward_laplacian),
}


def formulations(library, workload):
    fits = [f for f in FORMULATIONS[library] if workload.order == 2 or f is not forward_laplacian]
    return {f.__name__.replace("_", " "): f for f in fits}


def _loss(xp, formulation, workload, case, frequencies, weights, x):
    def net(module, x):
        return network(module, weights, frequencies, x)

    value, slopes, laplacian, fourth = formulation(xp, net, x, workload)
    fields = [
        Field(
            offset + scale * value[:, k],
            [scale * slope[:, k] for slope in slopes],
            scale * laplacian[:, k],
            None if fourth is None else scale * fourth[:, k],
        )
        for k, (offset, scale) in enumerate(zip(case["offsets"], case["scales"], strict=True))
    ]
    rows = workload.residuals(xp, x.T, fields)
    return sum(((factor * r) ** 2).sum() for factor, r in zip(case["factors"], rows, strict=True))


def _arguments(convert, xp, formulation, workload, case):
    frequencies = None if case["frequencies"] is None else convert(case["frequencies"])
    loss = partial(_loss, xp, formulation, workload, case, frequencies)
    return loss, [convert(w) for w in case["weights"]], convert(case["points"])


def _jax_step(formulation, workload, case):
    import jax

    loss, weights, x = _arguments(jax.numpy.asarray, jax.numpy, formulation, workload, case)
    step = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(step(weights, x))


def _torch_step(device, formulation, workload, case):
    import torch

    convert = partial(torch.tensor, device=device)
    loss, weights, x = _arguments(convert, torch, formulation, workload, case)
    weights = [w.requires_grad_() for w in weights]

    def step():
        value = loss(weights, x)
        gradients = torch.autograd.grad(value, weights, materialize_grads=True)
        return value.item(), gradients  # reading the value waits for a GPU to finish

    return step


class Peer(Contender):
    def __init__(self, library, formulation, workload, device="cpu"):
        if library == "JAX":
            import jax

            jax.config.update("jax_enable_x64", True)
            jax.config.update("jax_platforms", device)
            jax.config.update("jax_default_matmul_precision", "highest")  # true float32 on a GPU
            jax.numpy.zeros(1).block_until_ready()
            self._make, self._to_host = partial(_jax_step, formulation, workload), np.asarray
        else:
            importlib.import_module("torch").zeros(1, device=device)
            self._make = partial(_torch_step, device, formulation, workload)
            self._to_host = lambda tensor: tensor.cpu().numpy()

    def take(self, case):
        self._case = case

    def make_step(self):
        return self._make(self._case)

    def loss_and_gradient(self):
        loss, parts = self.result
        return float(loss), np.concatenate([self._to_host(part).ravel() for part in parts])
