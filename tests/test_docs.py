"""The examples in the manual and in docstrings run, and the manual is complete."""

import doctest
import functools
import importlib
import re
import warnings
from pathlib import Path

import pytest
from manual import RECIPES, blocks
from matplotlib import pyplot as plt

import pinnate as pn

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = [pn, pn.ad, pn.nn, pn.optim, pn.problems]
STEPS = 3


def examples():
    for page in PAGES:
        if page == RECIPES:
            imports, *recipes = blocks(page)
            for code in recipes:
                line = len(code) - len(code.lstrip("\n"))
                yield pytest.param(page, [imports, code], id=f"{page.name}:{line}")
        elif blocks(page):
            yield pytest.param(page, blocks(page), id=page.name)


def modules_with_examples():
    for package, folder in [("pinnate", "src/pinnate"), ("pinnate.problems", "problems")]:
        for file in sorted((ROOT / folder).rglob("*.py")):
            if ">>>" in file.read_text("utf-8"):
                parts = file.relative_to(ROOT / folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Examples may write files and draw figures."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def short_solves(monkeypatch):
    solve = pn.solve

    @functools.wraps(solve)
    def briefly(problem, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The verdict is", pn.PinnateWarning)
            return solve(problem, **options | {"steps": STEPS, "seconds": None})

    monkeypatch.setattr(pn, "solve", briefly)


@pytest.mark.filterwarnings("error::pinnate.PinnateWarning", "error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore:Running on NumPy")
@pytest.mark.parametrize(("page", "codes"), list(examples()))
def test_the_manual_runs(short_solves, page, codes):
    scope = {"__name__": "__main__"}
    for code in codes:
        exec(compile(code, str(page), "exec"), scope)
    if page == RECIPES:
        assert all(residual.rows for residual in scope["problem"].residuals)


def test_fragments_are_python():
    """A block marked `py` is not run, as it needs a GPU, MPI or names that the page leaves open."""
    for page in PAGES:
        for code in blocks(page, "py"):
            compile(code, str(page), "exec")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_docstrings_run(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_the_reference_has_exactly_the_public_names(module):
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    section = text.split(f"\n## `{module.__name__}`\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    listed = {name for cell in cells for name in re.findall(r"(?:^|, )`(\w+)[(`]", cell)}
    assert listed - {"solution"} == set(module.__all__)  # `solution(e, ...)` is a call of an object


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    text = README.read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in text] == []
