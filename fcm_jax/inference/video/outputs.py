"""The files that `fcm predict` writes for a video."""

import collections
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from fcm_jax import storage
from fcm_jax.data.folders.file_names import OUTPUT_ENDINGS
from fcm_jax.errors import InputError
from fcm_jax.files.video import Frame, read_frames, writing_video
from fcm_jax.inference.files import Job, write_arrays, write_summary
from fcm_jax.inference.prediction import Prediction, main_material
from fcm_jax.inference.predictor import Predictor
from fcm_jax.lightfield.types import OTHER_NAME, Picture
from fcm_jax.reporting.maps import label_image, overlay
from fcm_jax.text import csv_line
from fcm_jax.workers import prefetch


def map_video(job: Job, predictor: Predictor, *, refine: bool, **arrays: bool) -> dict[str, Any]:
    """Streams the frames, and returns the summary. A damaged video's good frames are kept."""
    names, times = (OTHER_NAME, *predictor.classes), collections.deque[float]()
    totals, damage = np.zeros(len(names) + 1), []

    def pictures() -> Iterator[Picture]:
        try:
            for frame in read_frames(job.source):
                times.append(frame.seconds)
                yield frame.picture
        except InputError as error:
            damage.append(error)

    def draw(item: tuple[int, Prediction]) -> tuple[int, Prediction, Picture]:
        number, found = item
        frame = Job(job.source, frames, f"{number:06}")
        label_image(found.labels, found.classes).save(frame.file(".labels.png"), compress_level=1)
        write_arrays(frame, found, **arrays)
        regions = [region._asdict() for region in found.regions]
        frame.file(".regions.json").write_text(json.dumps(regions) + "\n")
        parts = found.view, found.labels, found.confidence_map, found.classes, found.shares
        return number, found, np.asarray(overlay(*parts, fixed_size=True))

    folder = job.file(".frames")
    scratch = folder.with_name(f".partial-{folder.name}")
    with (
        storage.replacing_folder(folder, scratch, outdated=_frame_maps(folder)) as frames,
        storage.replacing(job.file(".shares.csv")) as table_file,
        storage.replacing(job.file(".overlay.mp4")) as video_file,
        table_file.open("w", encoding="utf-8") as table,
        writing_video(video_file) as add_frame,
    ):
        table.write(csv_line(["frame", "seconds", "material", "confidence", *names]))
        maps, count = enumerate(predictor.predict_video(pictures(), refine=refine)), 0
        try:
            for number, found, drawn in tqdm(
                prefetch(draw, maps), job.stem, unit="frame", disable=None
            ):
                seconds, scores = times.popleft(), [found.confidence, *map(found.shares.get, names)]
                add_frame(Frame(drawn, seconds))
                table.write(csv_line([number, seconds, found.material, *scores]))
                totals, count = totals + scores, number + 1
        except InputError as error:
            raise InputError(f"{job.source}: {error}") from error
        if not count:
            raise damage[0]
        confidence, *means = (totals / count).tolist()
        shares = dict(sorted(zip(names, means, strict=True), key=lambda item: -item[1]))
        notes = (*found.notes, *map(str, damage))
        whole = {"material": main_material(shares), "confidence": confidence, "shares": shares}
        summary = write_summary(job, found, **whole, notes=notes, frames=count)
    if damage:
        raise InputError(f"{damage[0]} Their maps are in {folder}.")
    return summary


def _frame_maps(folder: Path) -> list[Path]:
    """The maps that an earlier run left there, as against the user's own files."""
    numbered = (file for file in folder.glob("*") if file.name.partition(".")[0].isdecimal())
    return [file for file in numbered if file.name.endswith((".regions.json", *OUTPUT_ENDINGS))]
