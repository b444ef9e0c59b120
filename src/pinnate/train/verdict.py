"""Judge a trained solution from its residuals at fresh points and its estimated error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..pde import Problem, Residual
from ..pde.lower.blocks import NOT_FINITE_CURE, place
from ..pde.lower.system import System
from ..pde.lower.task import Task, draw_inputs
from ..pde.lower.trial import Trial
from .budget import Context
from .estimate import Accuracy, Estimate
from .exact import Comparison
from .report import History, Report
from .settings import Settings
from .solution import Solution
from .windows import Piece, joined, obstacle

#: The estimated relative error up to which a solution has converged, and from which it has failed.
CONVERGED, _FAILED = 1e-3, 0.1
#: The same for the weighted residuals, which are free of units.
_SMALL_RESIDUAL, _LARGE_RESIDUAL = 1e-3, 0.1
_MOST_SIGMAS = 5


@dataclass(frozen=True)
class Outcome:
    """What is known of one window, which has this `share` of the whole time."""

    share: float
    backend: str
    #: The root mean square of each term at fresh points, or the value of an energy.
    residuals: dict[str, float]
    #: The largest weighted residual of an equation, with the name of the term and the place.
    worst: tuple[float, str, str]
    #: The parts of an `Accuracy`, by field.
    accuracy: dict[str, tuple[float, ...]]
    stderr: dict[str, float]
    #: A term that turned NaN where training wanted to go.
    undefined: str | None

    @property
    def error(self) -> float:
        """The largest estimated relative error."""
        return max((Accuracy(*own).relative for own in self.accuracy.values()), default=0.0)


def outcome(
    system: System, trial: Trial, estimate: Estimate, share: float, rng: np.random.Generator
) -> Outcome:
    """Measure each term on new points, with a finer rule for its integrals than training had."""
    theta = system.machine.put(trial.theta)
    found = {e.terms[0].name: e.finer_value(theta) for e in system.energies}
    worst = (0.0, "", "")
    for block in system.blocks:
        inputs, count = draw_inputs(block.terms[0], min(max(2 * block.count, 2048), 20_000), rng)
        values = system.machine.get(block.function.bind(inputs, count, level=1).values(theta))
        weights = np.concatenate([system.weights[term.name] for term in block.terms])
        if not weights.all():  # a row that training could not move counts in full if it is not met
            sizes = block.magnitudes(theta, inputs, count)
            weights = np.divide(1, sizes, out=weights, where=(weights == 0) & (sizes > 0))
        for term in block.terms:
            (rows, values), (own, weights) = (
                np.split(a, [len(term.rows)]) for a in (values, weights)
            )
            with np.errstate(all="ignore"):
                found[term.name] = math.sqrt(np.sum(rows**2, 0).mean())
                weighted = np.sum((rows * own[:, None]) ** 2, 0)
            if term.kind == "equation":
                size = math.sqrt(weighted.mean()) if np.isfinite(weighted).all() else math.inf
                worst = max(
                    worst, (size, term.name, place(inputs, int(weighted.argmax()), " near "))
                )
    names = {part.function.kernel.backend for part in system.parts}
    return system.team.agree(
        Outcome(
            share,
            names.pop() if len(names) == 1 else "numpy",
            {term.name: found[term.name] for term in system.task.residuals},
            worst,
            {name: tuple(own) for name, own in estimate.accuracy.items()},
            dict(estimate.stderr),
            system.undefined,
        )
    )


def _pooled(shares: Sequence[float], values: Sequence[float]) -> float:
    """The root mean square over the windows. One value stays as it is, with its sign."""
    if len(values) == 1:
        return values[0]
    return math.hypot(
        *[v * math.sqrt(s / sum(shares)) for s, v in zip(shares, values, strict=True)]
    )


def _accuracy(outcomes: Sequence[Outcome]) -> dict[str, Accuracy]:
    shares = [o.share for o in outcomes]
    return {
        name: Accuracy(
            *[
                _pooled(shares, part)
                for part in zip(*[o.accuracy[name] for o in outcomes], strict=True)
            ]
        )
        for name in outcomes[0].accuracy
    }


def _residuals(outcomes: Sequence[Outcome]) -> dict[str, float]:
    pooled = {}
    for name in dict.fromkeys(name for o in outcomes for name in o.residuals):
        own = [o for o in outcomes if name in o.residuals]
        pooled[name] = _pooled([o.share for o in own], [o.residuals[name] for o in own])
    return pooled


def _doubts(task: Task, accuracy: dict[str, Accuracy], last: Outcome) -> Iterator[str]:
    """What is wrong with the problem, as opposed to the training."""
    names = list(task.fields)
    free = [name for name, error in last.stderr.items() if math.isinf(error)]
    if names and all(accuracy[name].is_zero for name in names):
        yield (
            f"The trivial solution {' = '.join(names)} = 0 was found. If another is wanted, add a "
            f"term that rules this one out, such as Eq(integral({names[0]}**2, over=domain), 1)."
        )
    elif len(free) > 1:
        yield (
            f"The unknowns {', '.join(free[:-1])} and {free[-1]} cannot be told apart: other "
            "values fit just as well. Fix one of them, or add data that separates them."
        )
    elif free:
        yield f"The terms do not determine the unknown {free[0]}. Add data or a condition for it."
    elif loose := [name for name, own in accuracy.items() if own.is_loose]:
        yield (
            f"The terms do not pin down {', '.join(loose)}: other functions fit them as well. Look "
            "for a missing boundary or initial condition, a free constant (as of a pressure), or "
            "too little data."
        )
    elif faint := [name for name in names if accuracy[name].is_faint]:
        yield (
            f"{faint[0]} cannot be told from zero: it is about {accuracy[faint[0]].norm:.0e}, and "
            "so may its error be. If that matters, train for longer."
        )
    for term in task.residuals:
        if term.kind == "data":
            yield from _doubts_of_fit(term, last.residuals[term.name])


def _doubts_of_fit(term: Residual, misfit: float) -> Iterator[str]:
    values = [column for x, column in term.columns.items() if x.attr[0] == "value"]
    spread = math.sqrt(sum(column.var() for column in values))
    if term.has_sigma and (sigmas := misfit / math.sqrt(len(term.rows))) > _MOST_SIGMAS:
        yield (
            f"The data {term.name!r} lie {sigmas:.3g} sigma from the fit on average. The model "
            "does not explain them, or sigma is too small."
        )
    elif not term.has_sigma and len(values[0]) > 4 and misfit > 0.7 * spread > 0:
        yield (
            f"The fit misses the data {term.name!r} by {misfit:.3g}, and they vary by only "
            f"{spread:.3g}. Check the model and the guesses, or give sigma= if this is noise."
        )


def _advice(reason: str, task: Task, settings: Settings) -> str:
    if reason in ("no further progress", "residuals at rounding", "loss not finite"):
        cures = ["another seed=", "a check that the terms agree with each other"]
    else:
        cures = ["a larger budget (seconds= or steps=)"]
    if settings.network is not None or settings.points is not None or settings.optimizer:
        cures.append("the default network, points and optimizer")
    if not obstacle(task):
        cures.append("more windows=")
    return f"Try {', '.join(cures)}, or start= from the solution of an easier case."


def _judge(
    task: Task,
    outcomes: Sequence[Outcome],
    accuracy: dict[str, Accuracy],
    settings: Settings,
    reason: str,
) -> tuple[str, list[str]]:
    residual, term, where = max((o.worst for o in outcomes), key=lambda worst: worst[0])
    error = max((own.relative for own in accuracy.values() if not own.is_loose), default=0.0)
    notes = list(_doubts(task, accuracy, outcomes[-1]))
    if math.isinf(residual):
        notes = [f"The term {term!r} is not finite{where}. {NOT_FINITE_CURE}"]
    elif error > min(settings.tolerance or 1, CONVERGED) or residual > _SMALL_RESIDUAL:
        largest = f" The residual is largest in {term!r}{where}." if term else ""
        advice = _advice(reason, task, settings)
        stated = (
            f"The estimated relative error is {error:.1e}." if error else "The terms are not met."
        )
        if barred := [o.undefined for o in outcomes if o.undefined]:
            advice = (
                f"Steps were turned back where {barred[0]!r} is NaN. {NOT_FINITE_CURE} {advice}"
            )
        notes.append(f"{stated}{largest} {advice}")
    has_failed = error > _FAILED or residual > _LARGE_RESIDUAL
    return "failed" if has_failed else "doubtful" if notes else "converged", notes


def conclude(
    problem: Problem,
    pieces: Sequence[Piece],
    outcomes: Sequence[Outcome],
    context: Context,
    reason: str,
    history: History,
) -> Solution:
    """The solution made of `pieces`, with its report."""
    task, whole = Task.of(problem), joined(pieces, problem.domain.axes)
    accuracy = _accuracy(outcomes)
    judgement, notes = _judge(task, outcomes, accuracy, context.settings, reason)
    relative, largest = Comparison(problem, task, 8192).errors(whole)
    context.budget.spend()
    report = Report(
        verdict=judgement,
        stop_reason=reason,
        steps=context.budget.steps,
        seconds=context.budget.seconds,
        backend=outcomes[-1].backend,
        residuals=_residuals(outcomes),
        estimated_error={name: accuracy[name].reported for name in task.fields},
        relative_l2=relative,
        max_error=largest,
        unknowns={name: whole.value(name) for name in whole.unknowns},
        stderr=outcomes[-1].stderr,
        notes=tuple(notes),
    )
    return Solution(problem, pieces, report, history)


def unfinished(task: Task, trial: Trial, context: Context) -> Report:
    """The report in a checkpoint, which cannot wait for an estimate."""
    return Report(
        verdict="doubtful",
        stop_reason="checkpoint",
        steps=context.budget.steps,
        seconds=context.budget.seconds,
        backend=context.machine.backend.name,
        residuals={},
        estimated_error=dict.fromkeys(task.fields, math.nan),
        unknowns={name: trial.value(name) for name in task.unknowns},
        stderr=dict.fromkeys(task.unknowns, math.nan),
        notes=("This solve had not ended. Repeat the call, with the same checkpoint=, to go on.",),
    )
