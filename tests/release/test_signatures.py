"""Every call that the release accepted still binds as it did. New names and options may come."""

import json

import pytest
from release.cases import DATA
from release.surface import arguments, breaks, parameters, surface

RELEASED = json.loads((DATA / "signatures.json").read_text("utf-8"))


def test_every_released_call_still_binds():
    assert list(breaks(RELEASED, surface())) == []


def faults(function):
    released = parameters(lambda a, /, b, c=1, *, d=2, e=3, **rest: None)
    return list(breaks({"f": released}, {"f": parameters(function)}))


BREAKING = {
    "removed": lambda a, /, b, *, d=2, e=3, **rest: None,
    "keyword removed": lambda a, /, b, c=1, *, d=2, **rest: None,
    "other keywords refused": lambda a, /, b, c=1, *, d=2, e=3: None,
    "renamed": lambda a, /, z, c=1, *, d=2, e=3, **rest: None,
    "reordered": lambda a, /, c, b=1, *, d=2, e=3, **rest: None,
    "displaced": lambda a, /, b, z=0, c=1, *, d=2, e=3, **rest: None,
    "made a keyword": lambda a, /, b, *, c=1, d=2, e=3, **rest: None,
    "default changed": lambda a, /, b, c=1, *, d=5, e=3, **rest: None,
    "default removed": lambda a, /, b, c, *, d=2, e=3, **rest: None,
    "new and required": lambda a, /, b, c=1, *, d=2, e=3, z, **rest: None,
}
HARMLESS = {
    "new and optional": lambda a, /, b, c=1, y=0, *, z=0, d=2, e=3, **rest: None,
    "keywords reordered": lambda a, /, b, c=1, *, e=3, d=2, **rest: None,
    "renamed where no call names it": lambda z, /, b, c=1, *, d=2, e=3, **others: None,
}


@pytest.mark.parametrize("change", BREAKING)
def test_a_breaking_change_is_found(change):
    assert faults(BREAKING[change])


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_passes(change):
    assert faults(HARMLESS[change]) == []


def test_a_name_may_come_but_not_go():
    assert list(breaks({"old": None}, {"old": None, "new": []})) == []
    assert list(breaks({"old": None}, {"new": None})) == ["old is gone"]
    assert list(breaks({"old": []}, {"old": None})) == ["old cannot be called"]


@pytest.mark.parametrize(
    "usage",
    ["[--json] FILE", "[--out] [--json] FILE", "[--out DIR] [--json]", "[--out DIR] [--json] A B"],
)
def test_a_changed_command_is_found(usage):
    assert list(breaks({"run": arguments("[--out DIR] [--json] FILE")}, {"run": arguments(usage)}))
