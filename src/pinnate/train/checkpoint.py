"""Save a solve as it goes, so that the same call can resume it."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import graph as g
from ..errors import FormatError, ProblemError
from ..io import check_writable, reading
from ..pde.lower.ansatz import checked_network
from ..pde.lower.task import Task, draw_inputs
from .budget import Context
from .settings import Settings
from .solution import Solution, load_checkpoint, save_checkpoint

State = dict[str, Any]

#: The layout of the training state. The solution beside it has the archive's own version.
_LAYOUT = 1
#: Saves are at least this many seconds apart, and take at most this share of the time.
_SECONDS, _SHARE = 2.0, 0.05


def _network_words(network: Any) -> str:
    """A callable has no name that is safe to compare, so all of them count as one."""
    return "callable" if callable(network) else str(checked_network(network))


def fingerprint(task: Task, settings: Settings) -> str:
    """A digest of the problem, and of the settings that are not limits."""
    digest, rng = hashlib.sha256(), np.random.default_rng(0)

    def note(*things: Any) -> None:
        for thing in things:
            # Nine digits, so that the last bits of another machine's arithmetic do not count.
            is_floats = isinstance(thing, np.ndarray) and thing.dtype.kind == "f"
            text = [f"{x:.8e}" for x in thing.ravel().tolist()] if is_floats else thing
            digest.update(repr(text).encode())

    def note_graph(outputs: tuple[g.Node, ...]) -> None:
        index: dict[g.Node, int] = {}
        for node in g.walk(outputs):
            index[node] = len(index)
            note(node.op, [index[a] for a in node.args])
            if node.op == "const":
                note(node.value)
            elif node.op == "field":
                note(node.attr.field.name, node.attr.part, node.attr.orders)
            elif node.op == "integral":
                note(node.attr.rule(0)[0])
            elif isinstance(node.attr, tuple):
                note(tuple(node.attr))

    note(task.domain.axes, settings.seed, settings.points, settings.windows, settings.optimizers())
    note(np.dtype(settings.dtype).name, _network_words(settings.network))
    for name, field in task.fields.items():
        note(name, field.names, field.positive, _network_words(field.network))
        note_graph(field.apply_transform([g.variable() for _ in range(1 + field.complex)]))
    note([(name, k.guess, k.positive) for name, k in task.unknowns.items()])
    for term in task.residuals:
        note(
            term.name, term.kind, term.weight, term.points, *draw_inputs(term, 64, rng)[0].values()
        )
        note_graph(term.rows)
    return digest.hexdigest()


class Checkpoint:
    """The file that `checkpoint=` names. Without one, this does nothing. Only rank 0 touches it."""

    def __init__(self, task: Task, context: Context) -> None:
        given, self._team = context.settings.checkpoint, context.machine.team
        self._path = None if given is None else Path(given).expanduser()
        self._is_writer = given is not None and self._team.rank == 0
        self._mark = fingerprint(task, context.settings) if self._is_writer else ""
        self._due = 0.0
        self._held: State | None = None
        #: Once the user has stopped the solve, nothing later is worth resuming from.
        self._is_frozen = False

    def resume(self, restore: Callable[[State], None], otherwise: Callable[[], None]) -> None:
        if self._path is None:
            return otherwise()
        saved = self._team.agree(self._read(self._path) if self._is_writer else None)
        if saved is None:
            return otherwise()
        with reading(self._path):
            restore(saved)

    def _read(self, path: Path) -> State | None:
        check_writable(path)
        if not path.exists() or not path.stat().st_size:
            return None
        saved = load_checkpoint(path)[1]
        cure = "It was left as it is. Give checkpoint= another path"
        if not isinstance(saved, dict):
            raise ProblemError(f"{path} is a saved solution, and no checkpoint. {cure}.")
        if saved.get("layout") != _LAYOUT:
            raise FormatError(
                f"{path} is a checkpoint of another version of pinnate. {cure}, and go on from "
                "this one with start=pn.load(...)."
            )
        if saved.get("fingerprint") != self._mark:
            raise ProblemError(
                f"{path} is the checkpoint of another problem, or of other settings than the "
                f"limits. {cure}, or delete the file."
            )
        return saved

    def _write(self, solution: Solution, state: State) -> None:
        assert self._path is not None
        save_checkpoint(
            self._path, solution, state | {"layout": _LAYOUT, "fingerprint": self._mark}
        )

    def save_if_due(self, solution: Callable[[], Solution], state: Callable[[], State]) -> None:
        if self._is_writer and not self._is_frozen and (began := time.perf_counter()) >= self._due:
            self._write(solution(), state())
            self._due = began + max(_SECONDS, (time.perf_counter() - began) / _SHARE)

    def hold(self, state: Callable[[], State], frozen: bool) -> None:
        """Keep the state at the end of training, to be saved with the finished solution."""
        if self._is_writer and not self._is_frozen:
            self._held, self._is_frozen = state(), frozen

    def save_held(self, solution: Solution) -> None:
        if self._held is not None:
            self._write(solution, self._held)
