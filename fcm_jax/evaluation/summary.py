"""The scores in `metrics.json`, from each scene's confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fcm_jax.evaluation.scoring import SparseConfusion
from fcm_jax.models.config import Task
from fcm_jax.reporting import metrics

_OVERALL: dict[Task, dict[str, metrics.Score]] = {
    "patch": {"accuracy": metrics.accuracy, "mean_class_accuracy": metrics.mean_class_accuracy},
    "segment": {
        "pixel_accuracy": metrics.pixel_accuracy,
        "mean_iou": metrics.mean_iou,
        "pixel_accuracy_with_other": metrics.accuracy,
    },
}
_PER_CLASS: dict[Task, metrics.Score] = {
    "patch": metrics.class_accuracy,
    "segment": metrics.class_iou,
}


def summarise(
    task: Task, names: Sequence[str], matrices: Sequence[SparseConfusion]
) -> dict[str, Any]:
    """Every score comes from the one summed matrix. Classes that the truth lacks have none."""
    side, per_scene = len(names), scipy.sparse.vstack(matrices, "csr")
    total = per_scene.sum(0).reshape(side, side)
    scenes_with = np.bincount(
        np.concatenate([np.unique(m.indices // side) for m in matrices]), minlength=side
    )
    scores = {**_OVERALL[task], "per_class": _PER_CLASS[task]}
    parts = [
        {n: score(some) for n, score in scores.items()}
        for some in metrics.resample_scenes(per_scene)
    ]
    resampled = {name: np.concatenate([part[name] for part in parts]) for name in scores}
    values, spreads = _PER_CLASS[task](total), resampled["per_class"]
    present = np.flatnonzero(scenes_with).tolist()
    overall = {name: float(score(total)) for name, score in _OVERALL[task].items()}
    return {
        "examples": int(total.sum()),
        "scenes": len(matrices),
        **{name: None if np.isnan(value) else value for name, value in overall.items()},
        "intervals": {
            name: metrics.interval(resampled[name]) if len(matrices) > 1 else None
            for name in overall
        },
        "per_class": {names[k]: float(values[k]) for k in present},
        "per_class_intervals": {
            names[k]: metrics.interval(spreads[:, k]) if scenes_with[k] > 1 else None
            for k in present
        },
        "classes": list(names),
        "confusion": total.tolist(),
    }
