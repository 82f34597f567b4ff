"""The page, tables and figures that `fcm probe` writes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from fcm_jax.reporting.evaluation_report import Example
from fcm_jax.reporting.page import write_page
from fcm_jax.reporting.publication import (
    CONFUSION_FILES,
    in_percent,
    table_files,
    write_confusion,
    write_pdf,
    write_table,
)
from fcm_jax.text import Cell, as_text

Curve: TypeAlias = tuple[np.ndarray, np.ndarray]
"""Recall and precision."""

_CURVES_PER_PANEL = 6
BESIDE_THE_REPORT = (
    *table_files("report-methods", "report-scores"),
    *CONFUSION_FILES,
    "report-precision-recall.pdf",
)


def write_probe_report(
    path: Path, metrics: dict[str, Any], curves: Mapping[str, Curve], mistakes: Sequence[Example]
) -> None:
    """Writes one self-contained page, and its tables and figures beside it."""
    figure = _draw_curves(curves) if curves else None
    sides = (f"{side}: {', '.join(metrics['data'][side]) or 'none'}" for side in ("train", "test"))
    source = "; ".join(sides)
    write_table(path.with_name("report-methods"), source, methods_table(metrics))
    if metrics["examples"]:
        write_table(path.with_name("report-scores"), source, classes_table(metrics))
        write_confusion(path.parent, source, metrics["classes"], metrics["confusion"])
    if figure:
        write_pdf(path.with_name("report-precision-recall.pdf"), figure)
    write_page(
        path, "probe.html", title="Linear probe", metrics=metrics, curves=figure, mistakes=mistakes
    )


def methods_table(metrics: dict[str, Any]) -> list[list[Cell]]:
    table: list[list[Cell]] = [["Method", "mAP (%)", "Accuracy (%)", "C", "Validation mAP (%)"]]
    for row in metrics["rows"]:
        name = f"({row['row']}) {row['method']}" if row["row"] else row["method"]
        *tested, validated = in_percent(row["map"], row["accuracy"], row["validation_map"])
        table.append([name, *tested, f"{row['c']:g}", validated])
    return table


def classes_table(metrics: dict[str, Any]) -> list[list[Cell]]:
    table: list[list[Cell]] = [["Class", "Pictures", "AP (%)", "Accuracy (%)"]]
    for name, counts in zip(metrics["classes"], metrics["confusion"], strict=True):
        found = (metrics[key].get(name) for key in ("per_class", "per_class_accuracy"))
        table.append([name, sum(counts), *in_percent(*found)])
    return [*table, ["All", metrics["examples"], *in_percent(metrics["map"], metrics["accuracy"])]]


def _draw_curves(curves: Mapping[str, Curve]) -> Figure:
    """A few classes to a panel, so that each curve can be told from the rest."""
    panels = math.ceil(len(curves) / _CURVES_PER_PANEL)
    columns = min(panels, 2)
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(4.6 * columns, 3.4 * rows), layout="constrained")
    for place, names in enumerate(np.array_split(np.array(list(curves), object), panels), 1):
        axes = figure.add_subplot(rows, columns, place)
        lines = [
            axes.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre")[0]
            for recall, precision in map(curves.__getitem__, names)
        ]
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.03))
        axes.spines[["top", "right"]].set_visible(False)
        labels = [as_text(name)[:40] for name in names]
        for text in axes.legend(lines, labels, loc="lower left", frameon=False).get_texts():
            text.set_parse_math(False)
    return figure
