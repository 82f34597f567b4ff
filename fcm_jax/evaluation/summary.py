"""The scores in `metrics.json`, from each scene's confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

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
    task: Task, names: Sequence[str], per_scene: Int[np.ndarray, "scenes K K"]
) -> dict[str, Any]:
    """Every score comes from the one summed matrix. Classes that the truth lacks have none."""
    total, resampled = per_scene.sum(0), metrics.resample_scenes(per_scene)
    scenes_with = (per_scene.sum(-1) > 0).sum(0)
    values, spreads = _PER_CLASS[task](total), _PER_CLASS[task](resampled)
    present = np.flatnonzero(scenes_with).tolist()
    overall = {name: float(score(total)) for name, score in _OVERALL[task].items()}
    return {
        "examples": int(total.sum()),
        "scenes": len(per_scene),
        **{name: None if np.isnan(value) else value for name, value in overall.items()},
        "intervals": {
            name: metrics.interval(score(resampled)) if len(per_scene) > 1 else None
            for name, score in _OVERALL[task].items()
        },
        "per_class": {names[k]: float(values[k]) for k in present},
        "per_class_intervals": {
            names[k]: metrics.interval(spreads[:, k]) if scenes_with[k] > 1 else None
            for k in present
        },
        "classes": list(names),
        "confusion": total.tolist(),
    }
