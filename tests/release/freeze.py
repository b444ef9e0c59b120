"""The script that wrote data/: `python -m release.freeze`, from tests/.

Those files were written by commit 10eb0e2, the release, and are never regenerated. They stand for
the files and the calls that users of that release have. If a test of them fails, the code is at
fault. This script is kept to show how they were made, and refuses to overwrite any of them.
"""

import json
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

from release.cases import ARCHIVES, CASES, DATA, computed, plain, stored
from release.surface import surface

import pinnate as pn

#: Enough points that each time window has some.
POINTS = 12
#: Longer than the time between two saves of a checkpoint.
PAUSE = 3
#: The steps for which a finished solution is trained further.
FURTHER = 4


def write_json(path, entries):
    """A line for each entry."""
    lines = [f"{json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in entries.items()]
    with path.open("x", encoding="utf-8") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def write_checkpoint(case, path):
    with tempfile.TemporaryDirectory() as folder:
        live = Path(folder, "live.pinn")

        def callback(progress):
            if progress.step == case.copy:
                time.sleep(PAUSE)
            if progress.step - 1 == case.copy:
                shutil.copyfile(live, path)
            return progress.step == case.stop

        pn.solve(case.state().problem, checkpoint=live, callback=callback, **case.options)
        if case.copy is None:
            shutil.copyfile(live, path)


def freeze(name):
    case, path = CASES[name], DATA / f"{name}.pinn"
    stated = case.state()
    if name in ARCHIVES:
        solution = pn.solve(stated.problem, **case.options)
        solution.save(path)
    else:
        write_checkpoint(case, path)
        solution = pn.load(path)
    further = case.options["steps"] - solution.report.steps or FURTHER
    cold = pn.solve(stated.problem, **case.options | {"steps": further})
    points = {name: plain(region.sample(POINTS)) for name, (region, _) in stated.truth.items()}
    record = {
        "error": stated.error(solution, case.until),
        "further_steps": further,
        "cold_error": stated.error(cold, case.until),
        "points": points,
        "computed": computed(solution, points),
        "stored": stored(solution),
    }
    write_json(path.with_suffix(".json"), record)


def main():
    if existing := sorted(path.name for path in DATA.glob("*")):
        sys.exit(f"{DATA} has {', '.join(existing)}. The release's files are never regenerated.")
    DATA.mkdir(exist_ok=True)
    warnings.filterwarnings("ignore", "The verdict is", pn.PinnateWarning)
    write_json(DATA / "signatures.json", surface())
    for name in CASES:
        freeze(name)


if __name__ == "__main__":
    main()
