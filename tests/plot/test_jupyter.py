import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")


def test_each_picture_appears_exactly_once(diffusion, tmp_path):
    diffusion.save(tmp_path / "a.pinn")
    pictures = {
        "import pinnate as pn; solution = pn.load('a.pinn')": [],
        "solution": ["text/html"],
        "solution.plot(t=0)": ["image/png"],
        "figure = solution.plot(t=0)": ["image/png"],
        "figure": ["image/png"],
        "solution.plot(t=0)\nsolution.plot(t=1)": ["image/png", "image/png"],
        "solution.animate(t=[0, 1])": ["text/html"],
    }
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, pictures)))
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        client.execute()
    for cell in notebook.cells:
        kinds = [
            kind for out in cell.outputs for kind in out.get("data", ()) if kind != "text/plain"
        ]
        assert kinds == pictures[cell.source], cell.source
