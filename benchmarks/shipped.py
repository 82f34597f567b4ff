"""The scores of a shipped model, or of any run, on the real test sets of the model card.

python -m benchmarks.shipped shipped-small $FCM_REAL_DATA
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import fcm_jax

SETS = ("points/test", "cluttered/coco_test", "points/backdrops", "central_views")
MAN_MADE = ("Fabric", "Glass", "Leather", "Metal", "Paper", "Plastic", "Wood")
SCORES = ("pixel_accuracy_with_other", "mean_iou", "main_material_accuracy", "calibration_error")


def describe(metrics: dict) -> str:
    confusion, names = np.array(metrics["confusion"]), np.array(metrics["classes"])
    groups = {
        "man-made": np.isin(names, MAN_MADE),
        "materials": names != "other",
        "other": names == "other",
    }
    scores = {name: metrics[name] for name in SCORES}
    scores["the commonest class"] = confusion.sum(1).max() / confusion.sum()
    for name, rows in groups.items():
        if confusion[rows].any():
            scores[f"right among {name}"] = confusion.diagonal()[rows].sum() / confusion[rows].sum()
    low, high = metrics["intervals"]["pixel_accuracy_with_other"]
    lines = [f"{metrics['scenes']} scenes; accuracy from {low:.1%} to {high:.1%}"]
    lines += [f"{name}: {value:.1%}" for name, value in scores.items()]
    lines += ["IoU: " + ", ".join(f"{k} {v:.0%}" for k, v in metrics["per_class"].items())]
    return "\n  ".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as out:
            metrics, _ = fcm_jax.evaluate(arguments.checkpoint, data=arguments.data / name, out=out)
        print(f"{name}: {describe(metrics)}", flush=True)


if __name__ == "__main__":
    main()
