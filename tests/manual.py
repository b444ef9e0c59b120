"""Reads the code in the manual."""

import re
from pathlib import Path

#: Here each example follows the first, which has the imports. Elsewhere they follow each other.
RECIPES = Path(__file__).parents[1] / "docs" / "problems.md"


def blocks(page, language="python"):
    """The page's code blocks, each with blank lines before it so that tracebacks give its place."""
    text = page.read_text("utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]
