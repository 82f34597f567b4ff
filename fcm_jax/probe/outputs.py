"""What a probe leaves behind: the classifier, `metrics.json` and `report.html`."""

import collections
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special
from jaxtyping import Float

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.probe.datasets import NO_CLASS, Collection, Item
from fcm_jax.probe.pictures import Pictures
from fcm_jax.probe.recipes import Recipe
from fcm_jax.probe.scores import DEFINITIONS, Definition, Scores
from fcm_jax.probe.splits import Protocol, Split
from fcm_jax.probe.svm import Fit
from fcm_jax.reporting.maps import thumbnail
from fcm_jax.reporting.metrics import class_accuracy
from fcm_jax.reporting.probe_report import BESIDE_THE_REPORT, Mistake, write_probe_report
from fcm_jax.reporting.publication import refuse_foreign
from fcm_jax.runs.classifier import Classifier, is_classifier, save_classifier

METRICS, REPORT, PREDICTIONS = "metrics.json", "report.html", "predictions.json"
_FILES = (METRICS, REPORT, PREDICTIONS, *BESIDE_THE_REPORT)

_MISTAKES_SHOWN = 24


@dataclasses.dataclass(frozen=True)
class Trial:
    """One recipe, fitted and tested."""

    recipe: Recipe
    fit: Fit
    classifier: Classifier
    decisions: Float[np.ndarray, "test K"]
    scores: Scores


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A whole probe."""

    collection: Collection
    protocol: Protocol
    ap: Definition
    split: Split
    rows: dict[str, Trial]

    @property
    def chosen(self) -> str:
        """The row whose classifier is kept. Test scores have no say in it."""
        return max(self.rows, key=lambda name: self.rows[name].fit.validation_map or 0)


def check_folder(out: Path) -> None:
    """Refuses a folder in which something else's files would be overwritten or hidden."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Name a folder with --out.")
    taken = [name for name in (*_FILES, "config.json") if (out / name).exists()]
    if taken and not is_classifier(out):
        raise InputError(
            f"{out}: it holds a {taken[0]} that `fcm probe` did not write. Name another --out."
        )
    refuse_foreign(out, BESIDE_THE_REPORT)


def write(out: Path, outcome: Outcome, pictures: Pictures) -> dict[str, Any]:
    """Writes all of it, and returns the metrics."""
    trial, classes = outcome.rows[outcome.chosen], outcome.collection.classes
    metrics = _metrics(outcome)
    # An earlier probe's scores go first, so that they never stand beside this classifier.
    for name in _FILES:
        (out / name).unlink(missing_ok=True)
    save_classifier(out, trial.classifier)
    storage.write_text(out / METRICS, json.dumps(metrics, indent=1))
    storage.write_text(out / PREDICTIONS, json.dumps(_predictions(outcome.split, trial), indent=1))
    curves = {classes[label]: curve for label, curve in trial.scores.curves.items()}
    write_probe_report(out / REPORT, metrics, curves, _mistakes(outcome.split, trial, pictures))
    return metrics


def _metrics(outcome: Outcome) -> dict[str, Any]:
    split, classes = outcome.split, outcome.collection.classes
    labelled = [item for item in split.test if item.label != NO_CLASS]
    negatives = [item for item in split.test if item.label == NO_CLASS]
    rows = [_row(name, trial) for name, trial in outcome.rows.items()]
    return {
        "classes": list(classes),
        **rows[list(outcome.rows).index(outcome.chosen)],
        "ap": outcome.ap,
        "ap_definition": DEFINITIONS[outcome.ap],
        "examples": len(labelled),
        "training_examples": dict(collections.Counter(classes[i.label] for i in split.train)),
        "data": {
            "train": _counts(split.train),
            "test": _counts(labelled),
            "negatives": _counts(negatives),
        },
        "protocol": dataclasses.asdict(outcome.protocol),
        "dropped_classes": outcome.collection.dropped,
        "duplicates": [{"test": str(a.path), "train": str(b.path)} for a, b in split.left_out],
        "rows": rows,
    }


def _row(name: str, trial: Trial) -> dict[str, Any]:
    scores, classes = trial.scores, trial.classifier.classes
    accuracies = class_accuracy(scores.confusion)
    return {
        "row": name,
        "method": str(trial.recipe),
        "map": scores.map,
        "accuracy": scores.accuracy,
        "c": trial.fit.cost,
        "validation_map": trial.fit.validation_map,
        "recipe": dataclasses.asdict(trial.recipe) | {"layer": trial.classifier.layer},
        "per_class": {classes[label]: ap for label, ap in scores.ap.items()},
        "per_class_accuracy": {
            material: float(share)
            for material, share in zip(classes, accuracies, strict=True)
            if not np.isnan(share)
        },
        "confusion": scores.confusion.tolist(),
    }


def _counts(items: list[Item]) -> dict[str, int]:
    return dict(collections.Counter(str(item.folder) for item in items))


def _predictions(split: Split, trial: Trial) -> dict[str, Any]:
    classes = trial.classifier.classes
    tested = [
        {
            "path": str(item.path),
            "class": None if item.label == NO_CLASS else classes[item.label],
            "predicted": classes[decisions.argmax()],
            "scores": decisions.tolist(),
        }
        for item, decisions in zip(split.test, trial.decisions, strict=True)
    ]
    return {"classes": classes, "train": [str(item.path) for item in split.train], "test": tested}


def _mistakes(split: Split, trial: Trial, pictures: Pictures) -> list[Mistake]:
    classes, sharpness = trial.classifier.classes, trial.classifier.linear.sharpness
    wrong = [
        (scipy.special.softmax(sharpness * decisions).max(), int(decisions.argmax()), item)
        for item, decisions in zip(split.test, trial.decisions, strict=True)
        if item.label not in (NO_CLASS, decisions.argmax())
    ]
    mistakes = []
    for probability, guess, item in sorted(wrong, key=lambda each: -each[0])[:_MISTAKES_SHOWN]:
        picture = thumbnail(pictures.load(item), 224)
        mistakes.append(
            Mistake(picture, item.name, classes[item.label], classes[guess], probability)
        )
    return mistakes
