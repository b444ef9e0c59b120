"""The examples in the manual run."""

import re
from pathlib import Path


def test_the_examples_in_autodiff_md():
    text = (Path(__file__).parents[2] / "docs" / "autodiff.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
