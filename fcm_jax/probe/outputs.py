"""What a probe leaves behind: the classifier, `metrics.json` and `report.html`."""

import dataclasses
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special
from jaxtyping import Float

from fcm_jax import storage
from fcm_jax.probe.datasets import NO_CLASS, Collection
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.probe.scores import DEFINITIONS, Scores
from fcm_jax.probe.splits import Sides
from fcm_jax.probe.svm import Fit
from fcm_jax.probe.variants import ProbeVariant
from fcm_jax.reporting.evaluation_report import Example
from fcm_jax.reporting.maps import thumbnail
from fcm_jax.reporting.metrics import class_accuracy
from fcm_jax.reporting.probe_report import BESIDE_THE_REPORT, write_probe_report
from fcm_jax.reporting.publication import claim
from fcm_jax.runs.classifier import Classifier, save_classifier

METRICS, REPORT, PREDICTIONS = "metrics.json", "report.html", "predictions.json"
_FILES = (METRICS, REPORT, PREDICTIONS, *BESIDE_THE_REPORT)

_MISTAKES_SHOWN = 24


@dataclasses.dataclass(frozen=True)
class Trial:
    """One variant, fitted and tested."""

    variant: ProbeVariant
    fit: Fit
    classifier: Classifier
    decisions: Float[np.ndarray, "test K"]
    scores: Scores


def check_folder(out: Path) -> None:
    """Refuses a folder in which something else's files would be overwritten or hidden."""
    claim(out, (*_FILES, "config.json"), "ap_definition")  # that one is a run's


def write(
    out: Path, options: ProbeOptions, collection: Collection, sides: Sides, rows: dict[str, Trial]
) -> dict[str, Any]:
    """Writes all of it, and returns the metrics. Cross-validation chooses the row to keep."""
    chosen = max(rows, key=lambda name: rows[name].fit.validation_map or 0)
    trial, classes = rows[chosen], collection.classes
    metrics = {
        "classes": list(classes),
        **_row(chosen, trial),
        **_setting(options, collection, sides),
        "rows": [_row(name, each) for name, each in rows.items()],
    }
    # An earlier probe's scores go first, so that they never stand beside this classifier.
    for name in reversed(_FILES):
        (out / name).unlink(missing_ok=True)
    save_classifier(out, trial.classifier)
    storage.write_text(out / METRICS, json.dumps(metrics, indent=1))
    storage.write_text(out / PREDICTIONS, json.dumps(_predictions(sides, trial), indent=1))
    curves = {classes[label]: curve for label, curve in trial.scores.curves.items()}
    write_probe_report(out / REPORT, metrics, curves, _mistakes(sides, trial))
    return metrics


def _setting(options: ProbeOptions, collection: Collection, sides: Sides) -> dict[str, Any]:
    """What all rows have in common."""
    labelled = [item for item in sides.test if item.label != NO_CLASS]
    negatives = [item for item in sides.test if item.label == NO_CLASS]
    parts = {"train": sides.train, "test": labelled, "negatives": negatives}
    protocol = {name: getattr(options, name) for name in ("test_share", "fold", "shots", "seed")}
    return {
        "ap": options.ap,
        "ap_definition": DEFINITIONS[options.ap],
        "examples": len(labelled),
        "training_examples": Counter(collection.classes[item.label] for item in sides.train),
        "data": {side: Counter(str(item.dataset) for item in parts[side]) for side in parts},
        "protocol": {"kind": options.protocol, **protocol},
        "dropped_classes": collection.dropped,
        "duplicates": [{"test": str(a.path), "train": str(b.path)} for a, b in sides.left_out],
    }


def _row(name: str, trial: Trial) -> dict[str, Any]:
    scores, classes = trial.scores, trial.classifier.classes
    accuracies = class_accuracy(scores.confusion)
    return {
        "row": name,
        "method": str(trial.variant),
        "map": scores.map,
        "accuracy": scores.accuracy,
        "c": trial.fit.cost,
        "validation_map": trial.fit.validation_map,
        "recipe": dataclasses.asdict(trial.variant) | {"layer": trial.classifier.layer},
        "per_class": {classes[label]: ap for label, ap in scores.ap.items()},
        "per_class_accuracy": {
            material: float(share)
            for material, share in zip(classes, accuracies, strict=True)
            if not np.isnan(share)
        },
        "confusion": scores.confusion.tolist(),
    }


def _predictions(sides: Sides, trial: Trial) -> dict[str, Any]:
    classes = trial.classifier.classes
    tested = [
        {
            "path": str(item.path),
            "class": None if item.label == NO_CLASS else classes[item.label],
            "predicted": classes[decisions.argmax()],
            "scores": decisions.tolist(),
        }
        for item, decisions in zip(sides.test, trial.decisions, strict=True)
    ]
    return {"classes": classes, "train": [str(item.path) for item in sides.train], "test": tested}


def _mistakes(sides: Sides, trial: Trial) -> list[Example]:
    classes, sharpness = trial.classifier.classes, trial.classifier.linear.sharpness
    wrong = [
        (scipy.special.softmax(sharpness * decisions).max(), int(decisions.argmax()), item)
        for item, decisions in zip(sides.test, trial.decisions, strict=True)
        if item.label not in (NO_CLASS, decisions.argmax())
    ]
    mistakes = []
    for probability, guess, item in sorted(wrong, key=lambda each: -each[0])[:_MISTAKES_SHOWN]:
        caption = f"{classes[item.label]} taken for {classes[guess]} ({probability:.0%})"
        picture = thumbnail(item.views()[0], 224)
        mistakes.append(Example(f"{caption} in {item.scene.name}", (picture,)))
    return mistakes
