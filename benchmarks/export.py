"""The size, speed and accuracy of exported files in ONNX Runtime, for views of 640x480.

    python -m benchmarks.export [--data $FCM_REAL_DATA/points/test] [--rounds 15]

The files take turns within one run. With `--data`, each also maps every scene of that labelled
folder, stretched to its size, with no refinement. "Kept" is the share of cells to which an int8
file gives the label of the float32 file above it.
"""

import functools
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
import tyro
from sklearn.datasets import load_sample_image

import fcm_jax
from benchmarks.fixtures import interleaved
from fcm_jax.data.sources import open_scenes
from fcm_jax.evaluation.scoring import score_maps
from fcm_jax.evaluation.selection import select
from fcm_jax.export.options import ExportOptions
from fcm_jax.export.run import export
from fcm_jax.inference.prediction import Cells
from fcm_jax.reporting import metrics

SIZE = (640, 480)


class Exported:
    """A model of one view, exported and opened again."""

    def __init__(self, threads: int = 0, **options: Any) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        # Or its idle threads would slow down whatever is timed next.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "model.onnx")
            export(ExportOptions(out=file, size="{}x{}".format(*SIZE), **options))
            self.megabytes = file.stat().st_size / 1e6
            self.session = onnxruntime.InferenceSession(file, settings)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        pixels = cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA)
        return self.session.run(None, {"pixels": pixels[None]})[0][0]


def main(
    data: Path | None = None,
    large: Path = Path("shipped"),
    small: Path = Path("shipped-small"),
    rounds: int = 15,
    threads: int = 2,
) -> None:
    """Prints a table."""
    rows = [(large, None, "float32")]
    rows += [(small, detail, kind) for detail in (None, 16) for kind in ("float32", "int8")]
    files = {
        row: Exported(threads, checkpoint=row[0], detail=row[1], precision=row[2]) for row in rows
    }
    frame = cv2.resize(load_sample_image("china.jpg"), SIZE)
    times = interleaved({row: functools.partial(files[row], frame) for row in rows}, rounds)
    print("| model | detail | precision | MB | frames a second | ratio | accuracy | kept |")
    print("|---" * 8 + "|")
    labels = {}
    for row, file in files.items():
        checkpoint, detail, precision = row
        accuracy = kept = ""
        if data:
            share, labels[precision] = _score(file, checkpoint, data)
            accuracy = f"{share:.1%}"
            if precision == "int8":
                kept = f"{np.mean(labels['int8'] == labels['float32']):.1%}"
        print(
            f"| {checkpoint.name} | {detail or 32} | {precision} | {file.megabytes:.0f} "
            f"| {1 / times[row]:.1f} | {times[rows[0]] / times[row]:.1f} | {accuracy} | {kept} |",
            flush=True,
        )


def _score(file: Exported, checkpoint: Path, data: Path) -> tuple[float, np.ndarray]:
    """The share of labelled pixels that are right, "other" included, and every cell's label."""
    model, scenes = fcm_jax.load(checkpoint), open_scenes(data, views=1)
    selection = select(model, scenes, "all")
    found = {index: file(scenes.views(index)[0]) for index in selection.indices}

    def mapper(index: int) -> tuple[np.ndarray, None]:
        view, (rows, columns, _) = scenes.views(index)[0], found[index].shape
        cells = Cells(found[index], None, (view.shape[0] / rows, view.shape[1] / columns))
        return fcm_jax.Prediction(model.classes, view, cells, refine=False).labels, None

    counts = score_maps(mapper, model.classes, selection)
    confusion = sum(counts.per_scene).toarray().reshape(len(model.classes) + 1, -1)
    return float(metrics.accuracy(confusion)), np.argmax(list(found.values()), -1)


if __name__ == "__main__":
    tyro.cli(main)
