"""How many threads the process may use."""

import os


def thread_count() -> int:
    """The number of CPUs that this process may run on, capped by `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(asked), available) if asked.isdecimal() and int(asked) else available
