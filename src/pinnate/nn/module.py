"""The base class of models."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Self

from ..ad import stop_gradient
from ..ad.leaves import Role, is_array, with_role
from ..ad.tree import Record, flatten, unflatten


def _with_indices_frozen(value: Any) -> Any:
    """Integer arrays and masks cannot be trained."""

    def is_index(x: Any) -> bool:
        return is_array(x) and x.dtype.kind in "biu"

    leaves, structure = flatten(value, lambda x: isinstance(x, Module))
    if not any(map(is_index, leaves)):
        return value
    return unflatten(structure, [with_role(x, Role.FROZEN) if is_index(x) else x for x in leaves])


def _sealing(initialise: Callable[..., None]) -> Callable[..., None]:
    @wraps(initialise)
    def sealed_after(self: "Module", *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        if type(self).__init__ is sealed_after:  # and not a subclass's call to super().__init__
            vars(self).update({name: _with_indices_frozen(x) for name, x in vars(self).items()})
            object.__setattr__(self, "_sealed", True)

    return sealed_after


def _declared_fields(cls: type) -> inspect.Signature:
    """The annotated attributes of a class and its bases, as the parameters of a constructor."""
    annotations = {k: v for c in cls.__mro__[::-1] for k, v in inspect.get_annotations(c).items()}
    parameters = []
    for name, annotation in annotations.items():
        default = getattr(cls, name, inspect.Parameter.empty)
        if isinstance(default, dataclasses.Field):
            make, default = default.default_factory, default.default
            if default is dataclasses.MISSING:
                default = inspect.Parameter.empty if make is dataclasses.MISSING else make()
        if "ClassVar" not in str(annotation):
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(parameters)


class Module(Record):
    """An immutable tree that holds its own weights. Subclass it, and define `__call__`.

    Set attributes in `__init__`, or annotate them as in a dataclass. Floating-point arrays are the
    weights, at any depth of modules, tuples, lists and dicts. All else is fixed, Python numbers
    too.

    >>> import numpy as np
    >>> from pinnate import ad
    >>> class Scale(Module):
    ...     factor: np.ndarray
    ...     def __call__(self, x):
    ...         return self.factor * x
    >>> ad.grad(lambda model: model(3.0))(Scale(np.array(2.0))).factor
    array(3.)
    """

    @_sealing
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if type(self).__init__ is Module.__init__ or args or kwargs:
            fields = _declared_fields(type(self)).bind(*args, **kwargs)
            fields.apply_defaults()
            vars(self).update(fields.arguments)
            getattr(self, "__post_init__", lambda: None)()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _sealing(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        self._check_open(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._check_open(name)
        super().__delattr__(name)

    def _check_open(self, name: str) -> None:
        if hasattr(self, "_sealed"):
            raise AttributeError(
                f"A {type(self).__name__} is immutable. For a changed copy, write "
                f"model = model.replace({name}=...)."
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed."""
        if unknown := sorted(changes.keys() - vars(self).keys()):
            raise AttributeError(f"A {type(self).__name__} has no {', '.join(unknown)} to replace.")
        leaves, structure = flatten(self)
        copy: Self = unflatten(structure, leaves)
        vars(copy).update({name: _with_indices_frozen(x) for name, x in changes.items()})
        return copy

    def inference(self, on: bool = True) -> Self:
        """A copy in which every module with a `training` attribute has it set to `not on`."""

        def switched(x: Any) -> Any:
            leaves, structure = flatten(x, lambda y: y is not x and isinstance(y, Module))
            x = unflatten(structure, [switched(y) if isinstance(y, Module) else y for y in leaves])
            return x.replace(training=not on) if "training" in vars(x) else x

        return switched(self)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={_brief(v)}' for k, v in vars(self).items())})"
        )


def _brief(value: Any) -> str:
    if is_array(value):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_brief, value))})"
    return getattr(value, "__name__", None) or repr(value)


def frozen(tree: Any) -> Any:
    """`tree` with its arrays marked as fixed. It is used just as before.

    Frozen arrays have a zero gradient, and `ravel`, `tree_map` and the optimisers pass them by.

    >>> import numpy as np
    >>> from pinnate import ad
    >>> ad.ravel({"trained": np.ones(2), "fixed": frozen(np.ones(3))})[0]
    array([1., 1.])
    """
    leaves, structure = flatten(stop_gradient(tree))
    return unflatten(structure, [with_role(leaf, Role.FROZEN) for leaf in leaves])
