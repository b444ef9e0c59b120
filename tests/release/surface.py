"""The public names and their signatures as plain data, and which changes break a released call.

An entry is None for a name that need only exist. For a callable, it lists each parameter's name,
kind and default; the default is a `repr`, or None if there is none.
"""

import contextlib
import inspect
import io
import os
import re
import runpy
import sys
import warnings
from unittest import mock

from release.cases import HISTORY, REPORT

import pinnate as pn

MODULES = {"pn": pn, "ad": pn.ad, "nn": pn.nn, "optim": pn.optim, "problems": pn.problems}
#: Python can call these, but the manual does not.
NOT_CALLED = {"pn.Solution", "pn.normal", "nn.Module"}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
#: No call can mention the name of such a parameter.
NAMELESS = ("POSITIONAL_ONLY", *VARIADIC)


def operators(names):
    return [f"__{name}__" for name in names.split()]


REGION = ["at", "where", "sample", "evaluate", *operators("sub or")]
DOMAIN = [*REGION, "coords", "boundary", *operators("and mul")]
EXPRESSION = [
    *("d", "at", "T", "real", "imag"),
    *operators("add radd sub rsub mul rmul truediv rtruediv pow rpow matmul rmatmul neg abs"),
    *operators("lt le gt ge and or invert getitem"),
]
SOLUTION = [
    *("stderr", "fields", "coords", "report", "history", "save", "export", "animate"),
    *("plot", "plot_error", "plot_residual", "plot_history", *operators("call getitem")),
]
MODULE = ["replace", "inference", "__call__"]


def objects():
    """An object of each kind that the manual describes, and the members that it mentions."""
    domain = pn.Time(t=(0, 1))
    (t,) = domain.coords
    u = pn.Field("u", t)
    problem = pn.Problem(domain, [pn.Eq(u.d(t), -u), pn.Eq(u, 1, on=domain.initial)])
    cheaply, progress = {"network": (2,), "device": "numpy"}, []
    with warnings.catch_warnings(action="ignore", category=pn.PinnateWarning):
        solution = pn.solve(problem, steps=1, callback=progress.append, **cheaply)
    box, nn = pn.Box(x=(0, 1)), pn.nn
    objective = ["parameters", "loss_and_grad", "residuals", "jacobian", "solution"]
    networks = ["Dense", "Maxout", "Conv", "MLP", "GatedMLP", "FourierMLP", "Siren"]
    return {
        "box": (box, DOMAIN),
        "ball": (pn.Ball(x=0, y=0, radius=1), DOMAIN),
        "polygon": (pn.Polygon(x=[0, 1, 0], y=[0, 0, 1]), DOMAIN),
        "time": (domain, [*REGION, "coords", "initial", "__mul__"]),
        "sweep": (pn.Sweep(a=(0, 1)), [*REGION, "coords", "__mul__"]),
        "domain": (box * domain, [*DOMAIN, "initial"]),
        "boundary": (box.boundary, [*REGION, "__getitem__"]),
        "region": (box.at(x=0), REGION),
        "coordinate": (t, EXPRESSION),
        "field": (u, EXPRESSION),
        "unknown": (pn.Unknown("k"), EXPRESSION),
        "expression": (pn.vector(u, t), EXPRESSION),
        "problem": (problem, ["plot"]),
        "solution": (solution, SOLUTION),
        "report": (solution.report, REPORT),
        "history": (solution.history, HISTORY),
        "progress": (progress[0], ["step", "seconds", "loss", "losses"]),
        "objective": (pn.Objective(problem, **cheaply), objective),
        "custom_jvp": (pn.ad.custom_jvp(abs), ["defjvp", "defjvps"]),
        "BatchNorm": (nn.BatchNorm(1), [*MODULE, "updated"]),
        "Sequential": (nn.Sequential(nn.relu), [*MODULE, "updated"]),
        **{name: (getattr(nn, name)(1, 1, rng=0), MODULE) for name in networks},
        "Adam": (pn.optim.Adam(), ["init", "update"]),
        "SGD": (pn.optim.SGD(), ["init", "update"]),
    }


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def help_text(*command):
    with (
        mock.patch.object(sys, "argv", ["pinnate", *command, "--help"]),
        mock.patch.dict(os.environ, PYTHON_COLORS="0"),
        contextlib.redirect_stdout(io.StringIO()) as text,
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("pinnate", run_name="__main__")
    return text.getvalue()


def arguments(usage):
    """A command's usage line as parameters. An option's default says whether it takes a value."""
    found = []
    for word in re.findall(r"\[[^\]]*\]|\S+", usage):
        name, *values = word.strip("[]").split()
        is_optional = word.startswith("[")
        if name.startswith("-"):
            default = "with a value" if values else "a switch"
            found.append([name, "KEYWORD_ONLY", default if is_optional else None])
        elif values == ["..."]:
            found.append([name, "VAR_POSITIONAL", None])
        else:
            found.append([name, "POSITIONAL_ONLY", "optional" if is_optional else None])
    return found


def commands():
    for name in re.findall(r"^    (\w+)", help_text(), re.MULTILINE):
        usage = help_text(name).split("\n\n")[0].removeprefix(f"usage: pinnate {name}")
        yield f"pinnate {name}", arguments(usage)


def surface():
    found = {}
    for prefix, module in MODULES.items():
        for name in module.__all__:
            key, value = f"{prefix}.{name}", getattr(module, name)
            if inspect.isclass(value) and issubclass(value, Exception):
                found[key] = None
                found |= {f"{key} is a {base.__name__}": None for base in value.__mro__[1:-2]}
            else:
                is_called = callable(value) and key not in NOT_CALLED
                found[key] = parameters(value) if is_called else None
    for prefix, (owner, names) in objects().items():
        for name in filter(lambda name, owner=owner: hasattr(owner, name), names):
            value = getattr(owner, name)
            is_operator = name.startswith("__") and name != "__call__"
            is_called = inspect.isroutine(value) and not is_operator
            found[f"{prefix}.{name}"] = parameters(value) if is_called else None
    found |= {f"bundled {name}": None for name in pn.problems.names()}
    return found | dict(commands())


def by_place(signature):
    """Each parameter under what a call finds it by: its position, or else its keyword."""
    places = {}
    for position, (name, kind, default) in enumerate(p for p in signature if p[1] in POSITIONAL):
        places[position] = ["" if kind in NAMELESS else name, kind, default]
    for name, kind, default in (p for p in signature if p[1] not in POSITIONAL):
        keyword = "**" if kind in NAMELESS else name
        places[keyword] = [keyword, kind, default]
    return places


def breaks(released, present):
    """In words, each way in which a call of the `released` surface no longer binds as it did."""
    for key, signature in released.items():
        if key not in present:
            yield f"{key} is gone"
        elif signature is not None and present[key] is None:
            yield f"{key} cannot be called"
        elif signature is not None:
            old, new = by_place(signature), by_place(present[key])
            for place, parameter in old.items():
                if new.get(place) != parameter:
                    yield f"{key}: {parameter} at {place} has become {new.get(place)}"
            for place, (name, kind, default) in new.items():
                if place not in old and default is None and kind not in VARIADIC:
                    yield f"{key}: the new parameter {name or place} is required"
