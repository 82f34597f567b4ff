"""The page, tables and figures that `fcm eval` writes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fcm_jax.lightfield.palette import display_colours
from fcm_jax.lightfield.types import Picture
from fcm_jax.reporting.metrics import RESAMPLES
from fcm_jax.reporting.page import write_page
from fcm_jax.reporting.paper import TABLE_I, TABLE_I_COLUMNS
from fcm_jax.reporting.publication import (
    CONFUSION_FILES,
    in_percent,
    table_files,
    write_confusion,
    write_pdf,
    write_table,
)
from fcm_jax.text import Cell, as_text

FILES = (
    "metrics.json",
    "report.html",
    *table_files("report-scores"),
    *CONFUSION_FILES,
    "report-training.pdf",
    "report-maps.pdf",
)
HEADLINES = {
    "patch": [("accuracy", "Accuracy"), ("mean_class_accuracy", "Mean class accuracy")],
    "segment": [
        ("pixel_accuracy", "Pixel accuracy"),
        ("mean_iou", "Mean IoU"),
        ("pixel_accuracy_with_other", 'Pixel accuracy with "other"'),
    ],
}


@dataclasses.dataclass(frozen=True)
class Example:
    """A mistaken patch or picture, or a scene's view, truth and prediction."""

    caption: str
    pictures: tuple[Picture, ...]


def write_report(
    path: Path,
    metrics: Mapping[str, Any],
    examples: Sequence[Example],
    history: Sequence[Mapping[str, float]],
    *,
    paper_dataset: bool,
) -> None:
    """Writes the page for what `metrics.json` holds, and its tables and figures beside it."""
    dense, source = metrics["task"] == "segment", f"{metrics['model']}; {metrics['data']}"
    source += f"; {metrics['split']} scenes"
    write_table(path.with_name("report-scores"), source, _scores_table(metrics))
    write_confusion(path.parent, source, metrics["classes"], metrics["confusion"])
    curves = _draw_curves(history, metrics["step"]) if history else None
    if curves:
        write_pdf(path.with_name("report-training.pdf"), curves)
    if dense:
        write_pdf(path.with_name("report-maps.pdf"), _draw_maps(examples, metrics["classes"][1:]))
    write_page(
        path,
        "evaluation.html",
        title="Material segmentation" if dense else "Patch classification",
        dense=dense,
        metrics=metrics,
        headlines=HEADLINES[metrics["task"]],
        paper=TABLE_I if paper_dataset and not dense else None,
        paper_columns=TABLE_I_COLUMNS,
        examples=examples,
        curves=curves,
        resamples=RESAMPLES,
        colours=display_colours(metrics["classes"][dense:]),
    )


def _scores_table(metrics: Mapping[str, Any]) -> list[list[Cell]]:
    unit, score = ("Patches", "Accuracy") if metrics["task"] == "patch" else ("Pixels", "IoU")
    rows: list[list[Cell]] = [["Class", unit, f"{score} (%)", "95% from", "95% to"]]
    for name, counts in zip(metrics["classes"], metrics["confusion"], strict=True):
        if name in metrics["per_class"]:
            bounds = metrics["per_class_intervals"][name] or (None, None)
            rows.append([name, sum(counts), *in_percent(metrics["per_class"][name], *bounds)])
    for key, label in HEADLINES[metrics["task"]]:
        bounds = metrics["intervals"][key] or (None, None)
        rows.append([label.replace('"', ""), None, *in_percent(metrics[key], *bounds)])
    return rows


def _draw_maps(examples: Sequence[Example], classes: Sequence[str]) -> Figure:
    """A column for each scene, from the best to the worst, as in the paper's figures 6 and 7."""
    shown = [examples[i] for i in np.unique(np.linspace(0, len(examples) - 1, 5, dtype=int))]
    figure = Figure(figsize=(1.8 * max(len(shown), 3), 5), layout="constrained")
    panels = figure.subplots(3, len(shown), squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        axes.imshow(shown[column].pictures[row], interpolation="none")
        label = None if column else ("central view", "truth", "prediction")[row]
        axes.set(xticks=[], yticks=[], ylabel=label)
    drawn = np.concatenate([m.reshape(-1, 3) for example in shown for m in example.pictures[1:]])
    colours = {name: c for name, c in display_colours(classes).items() if (drawn == c).all(1).any()}
    swatches = [Patch(facecolor=f"#{bytes(c).hex()}", edgecolor="grey") for c in colours.values()]
    names = list(map(as_text, colours))
    legend = figure.legend(swatches, names, loc="outside lower center", ncols=7, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, size=8)
    return figure


def _draw_curves(history: Sequence[Mapping[str, float]], scored_step: int) -> Figure:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for key, label, marker in ((name, "train", ""), (f"validation_{name}", "validation", "o")):
            if points := [(line["step"], line[key]) for line in history if key in line]:
                marker = marker or ("." if len(points) < 20 else "")
                axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, label=label)
        axes.axvline(scored_step, color="grey", linestyle=":", label="scored")
        axes.set(xlabel="step", ylabel=name, xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    return figure
