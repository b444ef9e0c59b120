"""Judge a trained solution from its residuals at fresh points and its estimated error."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..pde.lower.blocks import place
from ..pde.lower.system import System
from ..pde.lower.trial import Trial
from .estimate import Estimate

#: The estimated relative error up to which a solution counts as converged, and from which as failed.
CONVERGED, _FAILED = 1e-3, 0.1
#: The same for the weighted residuals, which are free of units.
_SMALL_RESIDUAL, _LARGE_RESIDUAL = 1e-3, 0.1
_MOST_PLAY = 1e-2


class Misfit(NamedTuple):
    """A term at fresh points: its root mean square, raw and weighted, and where it is largest."""

    raw: float
    weighted: float
    where: str


class Outcome(NamedTuple):
    """What is known of one time window, whose `share` of the whole time is given."""

    share: float
    misfits: Mapping[str, Misfit]
    estimate: Estimate
    system: System


def misfits(system: System, trial: Trial, rng: np.random.Generator) -> dict[str, Misfit]:
    """Each term on new points, with a finer rule for its integrals than training had."""
    theta, to_host = system.machine.put(trial.theta), system.machine.backend.to_host
    found = {}
    for block in system.blocks:
        batch = block.sample(min(max(2 * block.count, 2048), 20_000), rng, level=block.level + 1)
        values, start = to_host(batch.values(theta)).astype(float), 0
        for term in block.terms:
            rows = values[start : start + len(term.rows)]
            start += len(rows)
            with np.errstate(all="ignore"):
                raw = np.sum(rows**2, 0)
                weighted = np.sum((rows * system.weights[term.name][:, None]) ** 2, 0)
            where = place(batch.inputs, int(np.argmax(weighted)), " near ")
            found[term.name] = Misfit(math.sqrt(raw.mean()), math.sqrt(weighted.mean()), where)
    for energy in system.energies:
        value = float(energy.function.bind({}, 1, energy.level + 1).values(theta)[0, 0])
        found[energy.terms[0].name] = Misfit(value, 0.0, "")
    return {term.name: found[term.name] for term in system.task.residuals}


def _pooled(shares_and_values: Sequence[tuple[float, float]]) -> float:
    if len(shares_and_values) == 1:
        return shares_and_values[0][1]
    whole = sum(share for share, _ in shares_and_values)
    return math.hypot(*[value * math.sqrt(share / whole) for share, value in shares_and_values])


def residuals(outcomes: Sequence[Outcome]) -> dict[str, float]:
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.misfits)
    return {
        n: _pooled([(o.share, o.misfits[n].raw) for o in outcomes if n in o.misfits]) for n in names
    }


def pooled_estimate(outcomes: Sequence[Outcome]) -> Estimate:
    last = outcomes[-1].estimate

    def pool(part: str) -> dict[str, float]:
        return {
            n: _pooled([(o.share, getattr(o.estimate, part)[n]) for o in outcomes])
            for n in last.error
        }

    return Estimate(pool("error"), pool("norm"), pool("play"), last.stderr, last.corrected)


def estimated_errors(estimate: Estimate) -> dict[str, float]:
    """Relative, or the root mean square itself for a field that is zero."""
    errors = {}
    for name, error in estimate.error.items():
        play = min(estimate.play[name], estimate.reference(name)) * _is_loose(estimate, name)
        errors[name] = max(error, play) / (
            1.0 if estimate.is_zero(name) else estimate.reference(name)
        )
    return errors


def _is_loose(estimate: Estimate, name: str) -> bool:
    return estimate.play[name] > _MOST_PLAY * estimate.reference(name)


def judge(
    outcomes: Sequence[Outcome], tolerance: float | None, advice: str
) -> tuple[str, list[str]]:
    """The verdict, and the doubts behind it. `advice` is the cure for too little training."""
    estimate = pooled_estimate(outcomes)
    equations = [
        (misfit.weighted if math.isfinite(misfit.weighted) else math.inf, term.name, misfit.where)
        for outcome in outcomes
        for term in outcome.system.task.residuals
        if term.kind == "equation"
        for misfit in [outcome.misfits[term.name]]
    ]
    residual, term, where = max(equations, default=(0.0, "", ""))
    held = [estimate.relative(n) for n in estimate.error if not _is_loose(estimate, n)]
    error = max([e if math.isfinite(e) else math.inf for e in held], default=0.0)
    notes = list(_doubts(estimate, outcomes))
    if math.isinf(residual):
        notes.append(
            f"The term {term!r} is not finite{where}. Look for sqrt, log or a power of a negative "
            "number. If a field or an unknown must stay above zero, give it positive=True."
        )
    elif error > min(tolerance or 1, CONVERGED) or residual > _SMALL_RESIDUAL:
        largest = f" The residual is largest in {term!r}{where}." if term else ""
        notes.append(f"The estimated relative error is {error:.1e}.{largest} {advice}")
    has_failed = error > _FAILED or residual > _LARGE_RESIDUAL
    return "failed" if has_failed else "doubtful" if notes else "converged", notes


def _doubts(estimate: Estimate, outcomes: Sequence[Outcome]) -> Iterator[str]:
    names = list(estimate.error)
    if names and all(map(estimate.is_zero, names)):
        yield (
            f"The trivial solution {' = '.join(names)} = 0 was found. If another is wanted, add a "
            f"term that rules this one out, such as Eq(integral({names[0]}**2, over=domain), 1)."
        )
        return
    free = [name for name, error in estimate.stderr.items() if math.isinf(error)]
    if len(free) > 1:
        yield (
            f"The unknowns {', '.join(free[:-1])} and {free[-1]} cannot be told apart: other values "
            "fit just as well. Fix one of them, or add data that separates them."
        )
    elif free:
        yield f"The terms do not determine the unknown {free[0]}. Add data or a condition that does."
    elif loose := [name for name in names if _is_loose(estimate, name)]:
        yield (
            f"The terms do not pin down {', '.join(loose)}: other functions fit them as well. Look "
            "for a missing boundary or initial condition, a free constant (as of a pressure), or "
            "too little data."
        )
    for term in outcomes[0].system.task.residuals:
        scatter = outcomes[0].misfits[term.name].raw / math.sqrt(len(term.rows))
        if term.has_sigma and scatter > 5:
            yield (
                f"The data {term.name!r} lie {scatter:.3g} sigma from the fit on average. The "
                "model does not explain them, or sigma is too small."
            )
