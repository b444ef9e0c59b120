"""The benchmark runs, and its peer, where one is installed, gives pinnate's gradient."""

import importlib.util
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "step.py"


def test_one_row():
    peers = ["PyTorch"] if importlib.util.find_spec("torch") else []
    options = "--parts gradient --rows burgers --dtypes float64 --rounds 1 --seconds 0.001 --peers"
    table = subprocess.check_output([sys.executable, SCRIPT, *options.split(), *peers], text=True)
    assert "| Burgers, 2-20x3-1, 2,540 | float64 |" in table
