"""The page that `fcm eval` writes."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fcm_jax.lightfield.palette import class_colours
from fcm_jax.lightfield.types import Picture
from fcm_jax.reporting.metrics import RESAMPLES
from fcm_jax.reporting.page import figure_uri, picture_uri, write_page
from fcm_jax.reporting.paper import TABLE_I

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
    """A mistaken patch, or a scene's view, truth and prediction."""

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
    """Writes the page for what `metrics.json` holds."""
    dense = metrics["task"] == "segment"
    write_page(
        path,
        "evaluation.html",
        title="Material segmentation" if dense else "Patch classification",
        dense=dense,
        metrics=metrics,
        headlines=HEADLINES[metrics["task"]],
        paper=TABLE_I if paper_dataset and not dense else None,
        examples=examples,
        curves=figure_uri(_draw_curves(history, metrics["step"])) if history else None,
        resamples=RESAMPLES,
        colours=class_colours(metrics["classes"][dense:]),
        picture_uri=picture_uri,
    )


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
