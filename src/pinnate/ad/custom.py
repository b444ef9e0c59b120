from typing import Any
from functools import partial
from .. import graph as g
from .tracer import Tracer, emit
from .tree import tree_map

_STOP = partial(g.apply, "stop_gradient")


def stop_gradient(x: Any) -> Any:
    return tree_map(lambda a: emit(_STOP, (a,)) if isinstance(a, Tracer) else a, x)
