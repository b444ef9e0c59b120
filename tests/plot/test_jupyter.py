import subprocess
import sys
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")

RUNNER = Path(__file__).parents[2] / "notebooks" / "run.py"


def test_each_picture_appears_exactly_once(diffusion, tmp_path):
    diffusion.save(tmp_path / "a.pinn")
    pictures = {
        f"import pinnate as pn; solution = pn.load({str(tmp_path / 'a.pinn')!r})": [],
        "solution": ["text/html"],
        "solution.plot(t=0)": ["image/png"],
        "figure = solution.plot(t=0)": ["image/png"],
        "figure": ["image/png"],
        "solution.plot(t=0)\nsolution.plot(t=1)": ["image/png", "image/png"],
        "solution.animate(t=[0, 1])": ["text/html"],
    }
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, pictures)))
    nbformat.write(notebook, path := tmp_path / "a.ipynb")
    subprocess.run([sys.executable, RUNNER, "--write", path], check=True)
    for cell in nbformat.read(path, 4).cells:
        kinds = [
            kind for out in cell.outputs for kind in out.get("data", ()) if kind != "text/plain"
        ]
        assert kinds == pictures[cell.source], cell.source
