"""The rows of the cells' loss at all the stages of a window."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ..ansatz.scaling import Scale
from ..cells.loss import CellLoss
from ..cells.sites import Local, Site, fixed_columns
from ..cells.space import grouped
from ..expr import coordinate_node, evaluate_nodes
from ..graph import Node
from .evolution import Evolution
from .memory import Past, Recall, Sampler
from .radau import Step


class Stages:
    """Its `Local`s have a first axis for the stages."""

    def __init__(self, evolution: Evolution, loss: CellLoss, step: Step, past: Past) -> None:
        self._step, self._remembers = step, bool(evolution.memory)
        self._sites = [_Staged(evolution, loss, site, step.times, past) for site in loss.sites]

    def at(self, increments: np.ndarray) -> list[Local]:
        modes = self._step.modes(increments) if self._remembers else None
        jets = self._step.jets(increments)
        return [site.at(jets, modes) for site in self._sites]


def at_rate(sites: Sequence[Site], found: Sequence[Local], stage: int, rate: float) -> list[Local]:
    """One stage, with the slopes that it has if a derivative in time is a product with `rate`."""
    locals_ = []
    for site, local in zip(sites, found, strict=True):
        form, outputs = site.form, local.outputs[stage].copy()
        for slope, (_, slot) in zip(outputs[form.size :], form.slopes, strict=True):
            if slot < len(form.jets):
                slope *= rate ** form.places[form.jets[slot].place].time
        inner = at_rate([own for own, _ in site.inner], local.inner, stage, rate)
        locals_.append(Local(outputs, local.slots[stage], inner))
    return locals_


class _Staged:
    def __init__(
        self, evolution: Evolution, loss: CellLoss, site: Site, times: np.ndarray, past: Past
    ) -> None:
        self._site, self._stages, clock = site, len(times), coordinate_node(evolution.clock)
        self._inner = [_Staged(evolution, loss, own, times, past) for own, _ in site.inner]
        read = set(site.form.fixed.inputs)
        places = {
            x: v for x, v in site.inputs.items() if x is not clock and x not in evolution.memory
        }
        sampler = partial(_sampler, loss.equations.scales, site)
        self._recalls = {
            symbol: Recall(node, evolution.clock, times, past, sampler, places)
            for symbol, node in evolution.memory.items()
            if symbol in read
        }
        if clock in read or self._recalls:
            self._inputs = {x: np.tile(v, len(times)) for x, v in site.inputs.items()}
            self._inputs[clock] = np.repeat(times, site.count)
            self._fixed = self._columns()
        else:
            self._fixed = np.tile(site.fixed, len(times))

    def _columns(self) -> np.ndarray:
        form = self._site.form
        return fixed_columns(form, self._inputs, self._stages * self._site.count)[: form.columns]

    def at(self, jets: np.ndarray, modes: np.ndarray | None) -> Local:
        """`jets` are the weights by order and stage."""
        site, stages = self._site, self._stages
        form, space = site.form, site.space
        if self._recalls and modes is not None:
            for symbol, recall in self._recalls.items():
                self._inputs[symbol] = np.broadcast_to(recall(modes), (stages, site.count)).ravel()
            self._fixed = self._columns()
        read = [
            np.empty((stages * len(space.layout.supports[place.support].parts), *units.shape))
            for place, units in zip(form.places, site.units, strict=True)
        ]
        for readings in site.readings:
            for place, piece, where, features in readings:
                points, derivatives, count = features.shape
                weights = jets[
                    form.places[place].time, :, space.starts[piece] : space.starts[piece + 1]
                ]
                flat = weights.reshape(-1, count) @ features.reshape(-1, count).T
                read[place][:, where] = flat.reshape(-1, points, derivatives)
        inner = [own.at(jets, modes) for own in self._inner]
        values = [
            read[p].reshape(stages, -1, *site.units[p].shape)[:, part, :, o] * site.units[p][:, o]
            for p, o, part in form.jets
        ]
        values += [jets[0, :, space.starts[-2] + k, None] for k in form.numbers]
        values += [
            own.outputs[:, 0].reshape(stages, site.count, -1) @ w
            for own, (_, w) in zip(inner, site.inner, strict=True)
        ]
        slots = np.empty((form.slots, stages, site.count))
        for row, own in zip(slots, values, strict=True):
            row[:] = own
        outputs = site.run(slots.reshape(form.slots, stages * site.count), self._fixed)
        outputs = outputs.reshape(-1, stages, site.count)
        return Local(outputs.swapaxes(0, 1), slots.swapaxes(0, 1), inner)


def _sampler(scales: Mapping[str, Scale], site: Site, jet: Node) -> Sampler:
    space, (field, part, orders) = site.space, jet.attr
    offsets, size = scales[field.name]
    layout, index = space.layout, space.layout.homes[field.name]
    args, support = dict(zip(field.names, jet.args, strict=True)), layout.supports[index]
    points = np.repeat(layout.low[:, None], site.count, 1)
    for k in support.axes:
        (points[k],) = evaluate_nodes([args[layout.names[k]]], site.inputs)
    along = tuple(orders[field.names.index(layout.names[k])] for k in support.axes)
    row, matrices = support.parts.index((field.name, part)), []
    for k, where in grouped(space.finder(index).locate(points)):
        features = space.pieces[k].features(points[:, where], (along,))[:, 0]
        matrices.append((k, where, size * features.T / np.prod(space.pieces[k].half ** along)))

    def sample(weights: np.ndarray) -> np.ndarray:
        values = np.empty((*weights.shape[:-1], site.count))
        for k, where, matrix in matrices:
            first = space.starts[k] + row * len(matrix)
            values[..., where] = weights[..., first : first + len(matrix)] @ matrix
        values[..., 0, :] += 0.0 if any(along) else offsets[part]
        return values

    return sample
