"""Write named columns as CSV, NPZ or VTU, for other programs to read."""

import csv
import html
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import FormatError
from ..files import PathLike, as_path, replacing

Columns = Mapping[str, np.ndarray]

_CELLS = {2: "line", 3: "triangle", 4: "tetra"}


def export_format(path: PathLike) -> str:
    """The suffix of `path`, if that format can be written."""
    suffix = as_path(path).suffix.lower()
    if suffix not in (".csv", ".npz", ".vtu"):
        raise FormatError(
            f"Cannot export to {path}: its name must end in .csv, .npz or .vtu. For an archive "
            "that load() reads, use save()."
        )
    return suffix


def write_columns(
    path: PathLike, columns: Columns, space: Sequence[str], cells: np.ndarray
) -> None:
    """Write the format that the suffix names. A VTU has `cells` over the columns `space`."""
    suffix = export_format(path)
    with replacing(path) as draft:
        if suffix == ".npz":
            _write_npz(draft, columns)
        elif suffix == ".csv":
            _write_csv(draft, _real(columns))
        else:
            _write_vtu(draft, _real(columns), space, cells)


def _real(columns: Columns) -> Columns:
    real: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        if not np.iscomplexobj(values):
            real[name] = values
            continue
        for label, part in ((f"{name}_real", values.real), (f"{name}_imag", values.imag)):
            while label in columns:
                label += "_"
            real[label] = np.ascontiguousarray(part)
    return real


def _write_npz(path: Path, columns: Columns) -> None:
    # np.savez takes the names as keywords, and so cannot write a field named "file".
    with zipfile.ZipFile(path, "w") as file:
        for name, values in columns.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)


def _write_csv(path: Path, columns: Columns) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*[values.tolist() for values in columns.values()], strict=True))


def _write_vtu(path: Path, columns: Columns, space: Sequence[str], cells: np.ndarray) -> None:
    try:
        import meshio
    except ImportError:
        raise FormatError(
            "Writing .vtu needs meshio. Export to .csv or .npz, or run: pip install meshio"
        ) from None
    points = np.zeros((len(columns[space[0]]), 3))
    points[:, : len(space)] = np.transpose([columns[name] for name in space])
    # meshio writes names into the XML as they are, in the locale's encoding.
    data = {
        html.escape(name).encode("ascii", "xmlcharrefreplace").decode(): values
        for name, values in columns.items()
    }
    meshio.write(path, meshio.Mesh(points, [(_CELLS[cells.shape[1]], cells)], data), "vtu")
