"""Execute the notebooks, each in a fresh kernel. An error or a warning in any cell fails the run.

python notebooks/run.py [--write] [NOTEBOOK ...]
"""

import argparse
import os
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent


def execute(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # Joining the streams leaves only the last state of a progress bar.
    options = {"timeout": 600, "record_timing": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}, **options).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr" and re.search(r"\w*Warning: ", output.text):
                sys.exit(f"{path.name} gives a warning:\n{output.text}")
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    parser.add_argument("--write", action="store_true", help="keep the new outputs in the files")
    arguments = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # any other than the kernel's own would show no pictures
    for path in arguments.notebooks:
        start = time.perf_counter()
        notebook = execute(path)
        if arguments.write:
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
