"""What pip installs is whole, and works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import pinnate as pn

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]


def files_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts}


def source_files():
    """Each file of the source, by the path that it has once installed."""
    return {
        Path(*package.split(".")) / path
        for package, folder in FOLDERS.items()
        for path in files_in(ROOT / folder)
    }


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PINNATE_CACHE"] = str(cwd / "kernels")  # so that the shipped headers are compiled
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_listed():
    packages = {".".join(path.parent.parts) for path in source_files()}
    assert packages == set(PROJECT["tool"]["setuptools"]["packages"])


def test_the_two_versions_agree():
    assert pn.__version__ == PROJECT["project"]["version"]


def test_importing_loads_no_heavy_library(tmp_path):
    code = "import sys, pinnate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"matplotlib", "scipy.stats", "scipy.optimize", "cupy", "mpi4py"} & set(loaded)


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=source)
    (built,) = source.glob("*.whl")
    return built


def git_address(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    settings = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "-m", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.exhaustive
@pytest.mark.parametrize("requirement", [wheel, git_address])
def test_an_install_solves_poisson(tmp_path, requirement):
    # Building from a copy leaves no build folder in the checkout.
    source, venv = tmp_path / "source", tmp_path / "venv"
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin" / "pip", "install", "--no-compile", requirement(source), cwd=tmp_path)
    shutil.rmtree(source)

    (installed,) = venv.glob("lib/*/site-packages/pinnate")
    assert {"pinnate" / path for path in files_in(installed)} == source_files()
    command = [venv / "bin" / "pinnate", "solve", "poisson", "--steps", "40", "--json"]
    report = json.loads(run(*command, cwd=tmp_path))
    assert report["backend"] == "c"
    assert report["relative_l2"]["u"] < 1e-3
    assert (tmp_path / "poisson.png").exists()
