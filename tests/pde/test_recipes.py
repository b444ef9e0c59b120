import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "problems.md").read_text(encoding="utf-8")
(_, IMPORTS), *RECIPES = re.findall(r"^#+ ([^\n]+)\n[^#]*?```python\n(.*?)```", PAGE, re.S | re.M)


def test_every_code_block_is_found():
    assert len(RECIPES) == PAGE.count("```python") - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", [pytest.param(code, id=title) for title, code in RECIPES])
def test_a_recipe_passes_the_checks(code):
    scope = {}
    exec(IMPORTS + code, scope)
    assert all(residual.rows for residual in scope["problem"].residuals)
