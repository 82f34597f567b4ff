"""What `fcm ablate` writes: counterparts of the paper's Table I and figure 5."""

import dataclasses
import json
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from fcm_jax import storage
from fcm_jax.reporting.page import write_page
from fcm_jax.reporting.paper import FIGURE_5, TABLE_I, TABLE_I_COLUMNS
from fcm_jax.reporting.publication import (
    draw_shares,
    in_percent,
    table_files,
    write_pdf,
    write_table,
)
from fcm_jax.text import Cell, as_text

FILES = (
    "results.json",
    "report.html",
    *table_files("results", "table1"),
    *(f"{name}.{kind}" for name in ("figure5", "table1", "validation") for kind in ("pdf", "png")),
)
Series: TypeAlias = Literal["models", "views", "layers"]
"""The comparison that a variant belongs to: Table I, or a panel of figure 5."""


@dataclasses.dataclass(frozen=True)
class Result:
    variant: str
    series: tuple[Series, ...]
    views: int
    layers: int | None
    """Set for FCM alone."""
    seed: int
    metrics: dict[str, Any]
    history: Sequence[Mapping[str, float]]


def write_ablation(
    folder: Path,
    results: Sequence[Result],
    failed: Sequence[str],
    budget: str,
    *,
    paper_dataset: bool,
) -> Path:
    """Writes `results.json`, tables, plots and `report.html`, and returns the last."""
    names = dict.fromkeys(result.variant for result in results)
    variants = {name: _over_seeds([r for r in results if r.variant == name]) for name in names}
    data, classes = (results[0].metrics[key] for key in ("data", "classes"))
    summary = {"data": data, "budget": budget, "variants": variants, "failed": list(failed)}
    storage.write_text(folder / "results.json", json.dumps(summary, indent=1) + "\n")

    models, source = _series(variants, "models"), f"{data}; {budget}"
    write_table(folder / "results", source, _variants_table(variants))
    write_table(
        folder / "table1", source, by_class := _models_table(models, classes, paper_dataset)
    )
    figures = {
        "figure5": _draw_ablations(variants, paper_dataset),
        "table1": _draw_models(models, classes),
        "validation": _draw_validation(results),
    }
    for name, figure in figures.items():
        figure.suptitle(as_text(f"{data.split(':')[0]}; {budget}"), fontsize=9, parse_math=False)
        write_pdf(folder / f"{name}.pdf", figure)
        with storage.replacing(folder / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=120)
    write_page(
        folder / "report.html",
        "ablation.html",
        title="Ablations and baselines",
        by_class=by_class,
        **summary,
        **figures,
    )
    return folder / "report.html"


def _over_seeds(runs: Sequence[Result]) -> dict[str, Any]:
    first, scores = runs[0], [run.metrics["mean_class_accuracy"] for run in runs]
    per_class = {
        name: [run.metrics["per_class"][name] for run in runs if name in run.metrics["per_class"]]
        for name in first.metrics["classes"]
    }
    return {
        "model": first.metrics["model"],
        "series": first.series,
        "views": first.views,
        "layers": first.layers,
        "parameters": first.metrics["parameters"],
        "by_seed": {run.seed: score for run, score in zip(runs, scores, strict=True)},
        "mean_class_accuracy": statistics.mean(scores),
        "deviation": statistics.stdev(scores) if len(scores) > 1 else None,
        "per_class": {
            name: statistics.mean(values) for name, values in per_class.items() if values
        },
    }


def _series(variants: dict[str, dict[str, Any]], series: str) -> dict[str, dict[str, Any]]:
    return {name: row for name, row in variants.items() if series in row["series"]}


def _variants_table(variants: dict[str, dict[str, Any]]) -> list[list[Cell]]:
    rows: list[list[Cell]] = [
        ["Variant", "Views per side", "Parameters", "Seeds", "Accuracy (%)", "Deviation (%)"]
    ]
    for name, row in variants.items():
        scores = in_percent(row["mean_class_accuracy"], row["deviation"])
        rows.append([name, row["views"], row["parameters"], len(row["by_seed"]), *scores])
    return rows


def _models_table(
    models: dict[str, dict[str, Any]], classes: Sequence[str], paper_dataset: bool
) -> list[list[Cell]]:
    """A model to a row, since there are more models than a page has columns for."""
    rows: list[list[Cell]] = [["Accuracy (%)", *classes, "Mean"]]
    for name, row in models.items():
        scores = *map(row["per_class"].get, classes), row["mean_class_accuracy"]
        rows.append([name, *in_percent(*scores)])
    for column, name in enumerate(TABLE_I_COLUMNS if paper_dataset else ()):
        keys = *map(str.casefold, classes), "average"
        rows.append([name, *in_percent(*(TABLE_I[key][column] for key in keys))])
    return rows


def _draw_ablations(variants: dict[str, dict[str, Any]], paper_dataset: bool) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, varied, label in zip(
        panels, ("views", "layers"), ("views per side", "CNN layers"), strict=True
    ):
        rows = sorted(_series(variants, varied).values(), key=lambda row: row[varied])
        xs, ys = [row[varied] for row in rows], [100 * row["mean_class_accuracy"] for row in rows]
        axes.errorbar(xs, ys, _deviations(rows), marker="o", capsize=3, label="fcm")
        if not rows:
            axes.set_ylim(0, 100)
            axes.text(0.5, 0.5, "not run", ha="center", transform=axes.transAxes)
        if baseline := variants.get("angular-filter"):
            level = 100 * baseline["mean_class_accuracy"]
            axes.axhline(level, color="green", linestyle="--", label="angular-filter")
        if paper_dataset:
            xs, theirs = list(FIGURE_5[varied]), in_percent(*FIGURE_5[varied].values())
            axes.plot(xs, theirs, "x:", color="grey", label="the paper's FCM")
        axes.set(xlabel=label, xticks=xs)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("mean class accuracy, %")
    panels[0].legend(frameon=False)
    return figure


def _draw_models(models: dict[str, dict[str, Any]], classes: Sequence[str]) -> Figure:
    figure = Figure(figsize=(9, 1.6 + 0.28 * len(models)), layout="constrained")
    overall, by_class = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2))
    rows, places = list(models.values()), range(len(models))
    means = [100 * row["mean_class_accuracy"] for row in rows]
    overall.bar_label(overall.barh(places, means, xerr=_deviations(rows)), fmt="%.1f", padding=3)
    overall.set(xlabel="mean class accuracy, %", xlim=(0, 118), xticks=range(0, 101, 25))
    overall.set_yticks(places, map(as_text, models), parse_math=False)
    overall.spines[["top", "right"]].set_visible(False)
    scores = [[row["per_class"].get(name, np.nan) for name in classes] for row in rows]
    if scores:
        draw_shares(by_class, np.array(scores), classes)
    return figure


def _draw_validation(results: Sequence[Result]) -> Figure:
    """A panel for each variant and a line for each seed, to show whether the budget was enough."""
    names = list(dict.fromkeys(result.variant for result in results))
    columns = min(len(names), 6)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(9, 0.7 + 1.4 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for result in results:
        lines = [line for line in result.history if "validation_accuracy" in line]
        steps, scores = ([line[key] for line in lines] for key in ("step", "validation_accuracy"))
        panels[names.index(result.variant)].plot(steps, 100 * np.array(scores), ".-", markersize=3)
    for axes, name in zip(panels, names, strict=False):
        axes.set_title(as_text(name), fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[len(names) :]:
        axes.remove()
    figure.supxlabel("step", fontsize=9)
    figure.supylabel("validation accuracy, %", fontsize=9)
    return figure


def _deviations(rows: Sequence[dict[str, Any]]) -> list[float]:
    return [100 * (row["deviation"] or 0) for row in rows]
