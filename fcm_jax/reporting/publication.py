"""Tables as CSV and LaTeX, and figures as PDF. Users' names stay text in each."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.text import Cell, as_text, csv_line

_MARK = "Written by fcm-jax"
_MARKED_TWIN = {".csv": ".tex", ".png": ".pdf"}
_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After a row's end these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_MOST_NUMBERED, _MOST_NAMED = 20, 60  # columns of a picture of shares


def in_percent(*fractions: float | None) -> list[Cell]:
    return [None if x is None or math.isnan(x) else 100 * float(x) for x in fractions]


def claim(folder: Path, names: Sequence[str], key: str) -> None:
    """Refuses a folder in which a file of these names is not the command's own.

    The first name is its JSON record, which it knows by `key`, and which vouches for the page and
    the other JSON files. Users do replace tables and figures, so each of those carries a mark.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    for path in (folder / name for name in names):
        if path.suffix in (".json", ".html"):
            witness, mark = folder / names[0], f'"{key}":'
        else:
            witness, mark = path.with_suffix(_MARKED_TWIN.get(path.suffix, path.suffix)), _MARK
        if path.exists() and not (witness.is_file() and mark.encode() in witness.read_bytes()):
            raise InputError(
                f"{path} was written by something else. Move it, or name another folder."
            )


def table_files(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{kind}" for stem in stems for kind in ("csv", "tex"))


CONFUSION_FILES = (*table_files("report-confusion"), "report-confusion.pdf")


def write_table(stem: Path, source: str, rows: Sequence[Sequence[Cell]]) -> None:
    """Writes `stem.csv`, and `stem.tex` with a `tabular`. The first row is the header."""
    storage.write_text(stem.with_name(f"{stem.name}.csv"), "".join(map(csv_line, rows)))
    header, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in rows)
    columns = "l" + "r" * (len(rows[0]) - 1)
    lines = [f"% {_MARK}: {as_text(source)}", rf"\begin{{tabular}}{{{columns}}}", r"\hline", header]
    lines += [r"\hline", *body, r"\hline", r"\end{tabular}", ""]
    storage.write_text(stem.with_name(f"{stem.name}.tex"), "\n".join(lines))


def write_pdf(path: Path, figure: Figure) -> None:
    """With TrueType fonts, which publishers accept and readers can search."""
    about = {"CreationDate": None, "Creator": _MARK}
    with matplotlib.rc_context({"pdf.fonttype": 42}), storage.replacing(path) as scratch:
        figure.savefig(scratch, bbox_inches="tight", dpi=200, metadata=about)


def write_confusion(
    folder: Path, source: str, classes: Sequence[str], counts: Sequence[Sequence[int]]
) -> None:
    """`report-confusion`: counts in the tables, and shares of each true class in the figure."""
    rows: list[list[Cell]] = [[name, *row] for name, row in zip(classes, counts, strict=True)]
    write_table(folder / "report-confusion", source, [["Truth", *classes], *rows])
    side = 2.5 + 0.3 * min(len(classes), _MOST_NAMED)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    draw_shares(axes, np.divide(counts, np.maximum(np.sum(counts, 1, keepdims=True), 1)), classes)
    if len(classes) <= _MOST_NAMED:
        axes.set_yticks(range(len(classes)), map(as_text, classes), parse_math=False)
    axes.set(xlabel="prediction, % of the row", ylabel="truth")
    write_pdf(folder / "report-confusion.pdf", figure)


def draw_shares(
    axes: Axes, shares: Float[np.ndarray, "rows columns"], columns: Sequence[str]
) -> None:
    """Numbers from 0 to 1 as a shaded table, in percent."""
    axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(columns) <= _MOST_NAMED:
        names = map(as_text, columns)
        axes.set_xticks(range(len(columns)), names, rotation=40, ha="right", parse_math=False)
    for (y, x), share in np.ndenumerate(shares):
        if share >= 0.005 and len(columns) <= _MOST_NUMBERED:
            colour = "white" if share > 0.6 else "black"
            axes.text(x, y, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=8)


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub("-(?=-)", "-{}", as_text(cell).translate(str.maketrans(_LATEX)))
    return "--" if cell is None else f"{cell:,}" if isinstance(cell, int) else f"{cell:.1f}"
