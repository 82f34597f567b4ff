"""The inputs of `fcm predict`, and the files that it writes for each."""

import collections
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fcm_jax import storage
from fcm_jax.data.folders.entries import find_pictures
from fcm_jax.data.folders.file_names import OUTPUT_ENDINGS
from fcm_jax.errors import InputError
from fcm_jax.inference.prediction import Prediction
from fcm_jax.lightfield.types import OTHER_NAME, ReadOptions
from fcm_jax.reporting.maps import disparity_image, label_image, overlay

_ENDINGS = (".json", *OUTPUT_ENDINGS)
_ARRAYS = {
    "probabilities": ".probabilities.npy",
    "features": ".features.npy",
    "disparity": ".disparity.npy",
    "all_views": ".views.npy",
}
_LONGEST_STEM = 200  # bytes: with an ending, the name must fit a file system's 255


@dataclasses.dataclass(frozen=True)
class Job:
    source: Path
    out: Path
    stem: str

    def file(self, ending: str) -> Path:
        return self.out / f"{self.stem}{ending}"


def expand(path: Path, options: ReadOptions) -> list[Path]:
    """The scenes at a path: itself, or those in a folder, less masks and earlier outputs."""
    if not path.is_dir():
        return [path]
    scenes = find_pictures(path, options, to_predict=True)
    if not scenes:
        raise InputError(f"{path} holds no light fields, photographs or videos.")
    return scenes


def plan_jobs(sources: Sequence[Path], out: Path) -> list[Job]:
    """Gives each input a stem that no other input has, in this batch or an earlier one."""
    unique = {str(source.resolve()): source.absolute() for source in sources}
    plain = collections.Counter(next(_stems(source, {})).casefold() for source in unique.values())
    # Inputs of one name share a count, so that each number's files are looked at only once.
    numbers = dict[str, Iterator[int]]()
    jobs, taken, earlier = [], set(), dict[str | None, str]()
    for name, source in unique.items():
        known = [earlier[name]] if name in earlier else []
        for stem in itertools.chain(known, _stems(source, numbers)):
            job, key = Job(source, out, stem), stem.casefold()
            earlier.setdefault(owner := _owner(job), stem)
            others = plain[key] - (stem == next(_stems(source, {})))
            if key not in taken and (owner == name or not (others or _is_occupied(job))):
                break
        jobs.append(job)
        taken.add(key)
    return jobs


@contextlib.contextmanager
def reserved(job: Job) -> Iterator[Job]:
    """Locks the job's stem, or a later one if another command has taken that since the plan."""
    for stem in itertools.chain([job.stem], _stems(job.source, {})):
        job, lock = dataclasses.replace(job, stem=stem), job.out / f".{stem}.lock"
        with filelock.FileLock(lock):
            try:
                if _owner(job) == str(job.source.resolve()) or not _is_occupied(job):
                    yield job
                    return
            finally:
                lock.unlink(missing_ok=True)


def write_summary(job: Job, prediction: Prediction, **changes: Any) -> dict[str, Any]:
    """Before the other files, since it marks the stem as this input's."""
    summary = {
        "input": str(job.source.resolve()),
        "material": prediction.material,
        "confidence": prediction.confidence,
        "shares": prediction.shares,
        "labels": (OTHER_NAME, *prediction.classes),
        "cell_size": prediction.cells.size,
        "views_used": prediction.views_used,
        "notes": prediction.notes,
    } | changes
    storage.write_text(job.file(".json"), json.dumps(summary, indent=2) + "\n")
    return summary


def write_outputs(job: Job, prediction: Prediction, **arrays: bool) -> dict[str, Any]:
    """Each file is whole or absent, and none is left from an earlier model. Returns the summary."""
    classes, labels = prediction.classes, prediction.labels
    summary = write_summary(job, prediction, regions=[r._asdict() for r in prediction.regions])
    with storage.replacing(job.file(".labels.png")) as scratch:
        label_image(labels, classes).save(scratch)
    with storage.replacing(job.file(".overlay.png")) as scratch:
        drawn = overlay(
            prediction.view, labels, prediction.confidence_map, classes, prediction.shares
        )
        drawn.save(scratch, compress_level=3)
    write_arrays(job, prediction, **arrays)
    return summary


def write_arrays(job: Job, prediction: Prediction, **wanted: bool) -> None:
    """`wanted` names attributes of the prediction."""
    for name, ending in _ARRAYS.items():
        job.file(ending).unlink(missing_ok=True)
        if wanted.get(name) and (array := getattr(prediction, name)) is not None:
            with storage.replacing(job.file(ending)) as scratch:
                np.save(scratch, array)
    job.file(".disparity.png").unlink(missing_ok=True)
    if wanted.get("disparity") and prediction.disparity is not None:
        with storage.replacing(job.file(".disparity.png")) as scratch:
            disparity_image(prediction.disparity).save(scratch, compress_level=3)


def _stems(source: Path, numbers: dict[str, Iterator[int]]) -> Iterator[str]:
    """`001`, then `Wood_001`, `Wood_001_2` and so on, going on from where `numbers` stand."""
    source = source.resolve() if source.name == ".." else source
    stem = source.name if source.is_dir() else source.stem
    yield _shortened(stem)
    longer = _shortened(f"{source.parent.name}_{stem}")
    yield longer
    yield from (f"{longer}_{number}" for number in numbers.setdefault(longer, itertools.count(2)))


def _shortened(stem: str) -> str:
    return stem.encode(errors="replace")[-_LONGEST_STEM:].decode(errors="ignore")


def _is_occupied(job: Job) -> bool:
    return any(job.file(ending).exists() for ending in _ENDINGS)


def _owner(job: Job) -> str | None:
    """The input whose summary has this stem."""
    try:
        summary = json.loads(job.file(".json").read_bytes())
        return str(summary["input"]) if "shares" in summary else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
