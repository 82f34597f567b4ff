"""What `fcm ablate` writes: counterparts of the paper's Table I and figure 5."""

import dataclasses
import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fcm_jax import storage
from fcm_jax.reporting.page import figure_uri, write_page
from fcm_jax.reporting.paper import TABLE_I


@dataclasses.dataclass(frozen=True)
class Result:
    variant: str
    views: int
    layers: int | None
    """Set for FCM alone."""
    seed: int
    metrics: dict[str, Any]


def write_ablation(
    folder: Path,
    results: Sequence[Result],
    failed: Sequence[str],
    budget: str,
    *,
    paper_dataset: bool,
) -> Path:
    """Writes `results.json`, two plots and `report.html`, and returns the last."""
    names = dict.fromkeys(result.variant for result in results)
    variants = {name: _over_seeds([r for r in results if r.variant == name]) for name in names}
    data, classes = (results[0].metrics[key] for key in ("data", "classes"))
    summary = {"data": data, "budget": budget, "variants": variants, "failed": list(failed)}
    storage.write_text(folder / "results.json", json.dumps(summary, indent=1) + "\n")

    models = {
        name: row for name, row in variants.items() if not name.endswith(("-views", "-layers"))
    }
    figures = {"figure5": _draw_ablations(variants), "table1": _draw_models(models, classes)}
    for name, figure in figures.items():
        figure.suptitle(f"{data.split(':')[0]}; {budget}", fontsize=9, parse_math=False)
        with storage.replacing(folder / f"{name}.png") as scratch:
            figure.savefig(scratch, dpi=120)
    write_page(
        folder / "report.html",
        "ablation.html",
        title="Ablations and baselines",
        classes=classes,
        models=models,
        paper=TABLE_I if paper_dataset else None,
        **summary,
        **{name: figure_uri(figure) for name, figure in figures.items()},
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


def _draw_ablations(variants: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, varied, label in zip(
        panels, ("views", "layers"), ("views per side", "CNN layers"), strict=True
    ):
        rows = [row for name, row in variants.items() if name == "fcm" or name.endswith(varied)]
        rows.sort(key=lambda row: row[varied])
        xs, ys = [row[varied] for row in rows], [100 * row["mean_class_accuracy"] for row in rows]
        axes.errorbar(xs, ys, _deviations(rows), marker="o", capsize=3, label="fcm")
        if not rows:
            axes.set_ylim(0, 100)
            axes.text(0.5, 0.5, "not run", ha="center", transform=axes.transAxes)
        if baseline := variants.get("angular-filter"):
            level = 100 * baseline["mean_class_accuracy"]
            axes.axhline(level, color="green", linestyle="--", label="angular-filter")
        axes.set(xlabel=label, xticks=xs)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("mean class accuracy, %")
    panels[0].legend(frameon=False)
    return figure


def _draw_models(models: dict[str, dict[str, Any]], classes: Sequence[str]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(classes) + 1)
    width = 0.8 / max(len(models), 1)
    for order, (name, row) in enumerate(models.items()):
        scores = [*(row["per_class"].get(c, np.nan) for c in classes), row["mean_class_accuracy"]]
        axes.bar(places - 0.4 + (order + 0.5) * width, 100 * np.array(scores), width, label=name)
    axes.set_xticks(places, [*classes, "mean"], rotation=30, ha="right", parse_math=False)
    axes.set(ylabel="accuracy, %", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    if models:
        figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def _deviations(rows: Sequence[dict[str, Any]]) -> list[float]:
    return [100 * (row["deviation"] or 0) for row in rows]
