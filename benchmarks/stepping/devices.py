"""The steps on one device, at two sizes.

A process takes seconds to start on a GPU, and JAX as long to compile. So each process serves all
the cases of a workload, all compile at once, and a peer's formulation is chosen at the first case.
"""

from statistics import median

from .ours import GaussNewton, Gradient
from .peers import Peer, formulations
from .workers import Worker, interleaved, require_agreement, running

#: JAX would otherwise take most of a GPU's memory for each process.
_SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class Changing:
    """A contender that can be replaced by another in the same process."""

    def become(self, kind, *args):
        self._contender = kind(*args)

    def __getattr__(self, method):
        return getattr(self._contender, method)


def gradient_times(workload, options):
    """For each dtype and multiple of the points: the seconds of each library's step."""
    peers = {
        (library, name): Worker(Peer, library, formulation, workload, options.device, **_SHARING)
        for library in options.peers
        for name, formulation in formulations(library, workload).items()
    }
    ours = Worker(Changing)
    with running({"pinnate": ours} | peers):
        for dtype in options.dtypes:
            for multiple in options.multiples:
                workers = {"pinnate": ours} | peers
                ours("become", Gradient, workload, dtype, options.device, multiple)
                ours("start")
                case = ours("export")
                for peer in peers.values():
                    peer("take", case)
                    peer.ask("start")
                for peer in peers.values():
                    peer.answer()
                require_agreement(workers, dtype)
                times = interleaved(workers, options.rounds, options.seconds)
                step = {name: median(t) for name, t in times.items()}
                best = [min((n for n in peers if n[0] == p), key=step.get) for p in options.peers]
                peers = {name: peers[name] for name in best}
                yield dtype, multiple, [step[name] for name in ("pinnate", *best)]


def gauss_newton_times(workload, devices, multiples):
    """For each multiple of the points: the seconds of a Levenberg-Marquardt step on each device."""
    with running({device: Worker(Changing) for device in devices}) as workers:
        for multiple in multiples:
            for device, worker in workers.items():
                worker("become", GaussNewton, workload, multiple, device)
            yield multiple, [worker("steps", 4)[0] for worker in workers.values()]
