"""Finds and reads a built `lf_material`. TFDS is imported only for scenes not in the cache.

A build's `metadata.json` lists its records with digests of their content. Every later release
must keep reading the versions in `VERSIONS`.
"""

import collections
import contextlib
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import einops
import numpy as np

from fcm_jax import cache
from fcm_jax.data.decoding import Origin, SceneInfo
from fcm_jax.data.labels.labelling import labels_entry
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.files.samples import Depth
from fcm_jax.lightfield.options import is_auto, parse_view_axes
from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.lightfield.parallax import correct_view_axes
from fcm_jax.lightfield.types import LightField
from fcm_jax.text import format_count

NAME = "lf_material"
VERSIONS = ("1.0.0",)
"""Oldest first."""
SPLIT = "train"
"""TFDS's name for the only split of a dataset that has no official one."""

GRID = (7, 7)
SIZE = (376, 541)
SCENES_PER_CLASS = 100

_ONE_RECORD = "readahead_buffer_size:0"

Listed = dict[str, Any]
"""A scene in a build's metadata: name, material, grid, size, and digests of content and labels."""


def data_dir() -> Path:
    """Where TFDS builds by default."""
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser().resolve()


def find_build(folder: Path) -> Path | None:
    """The newest finished build at, in or under a folder.

    TFDS gives a build its version as a name only once it is finished.
    """
    for version in reversed(VERSIONS):
        for build in (folder / NAME / version, folder / version, folder):
            if build.name == version and (build / "dataset_info.json").is_file():
                return build
    return None


def named_build(data: str | Path) -> Path | None:
    """The build that `--data` names, if it names one."""
    if data != NAME:
        return find_build(Path(data).expanduser().resolve())
    if build := find_build(data_dir()):
        return build
    raise InputError(
        f"{NAME} is not built in {data_dir()}. Run `tfds build {NAME}` in the repository, "
        "or set TFDS_DATA_DIR to where it was built."
    )


def list_scene(name: str, material: str, info: SceneInfo, labels: str | None) -> Listed:
    """A scene's line in the metadata. `labels` is a digest, or None for a scene with no mask."""
    shape = {"grid": info.grid, "size": info.size}
    return {"name": name, "material": material, **shape, "content": info.content, "labels": labels}


def is_whole(scenes: Sequence[Listed]) -> bool:
    """Whether scenes have the whole dataset's classes, number, grid, size and masks."""
    kinds = [(s["material"].casefold(), *s["grid"], *s["size"], bool(s["labels"])) for s in scenes]
    whole = {(name.casefold(), *GRID, *SIZE, True): SCENES_PER_CLASS for name in MATERIALS}
    return collections.Counter(kinds) == whole


def fingerprint(classes: Sequence[str], scenes: Sequence[Listed]) -> str:
    """Of the classes and the scenes' names, pixels and labels."""
    keys = ("name", "material", "content", "labels")
    return cache.digest(classes, [[scene[key] for key in keys] for scene in scenes])


def metadata(classes: Sequence[str], scenes: Sequence[Listed], source_digest: str) -> dict:
    """What a build stores in `metadata.json`."""
    return {
        "scene_count": len(scenes),
        "whole": is_whole(scenes),
        "fingerprint": fingerprint(classes, scenes),
        "source_digest": source_digest,
        "classes": classes,
        "scenes": scenes,
    }


def encode_png(pixels: np.ndarray) -> bytes:
    """An RGB or a grey picture, as a record stores it."""
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def to_lenslet(light_field: LightField) -> np.ndarray:
    """The picture in which view (r, c) is `picture[r::rows, c::columns]`."""
    return einops.rearrange(light_field, "u v h w c -> (h u) (w v) c")


class Build:
    """A finished build."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            stored = json.loads((folder / "metadata.json").read_text(encoding="utf-8"))
            self.classes: tuple[str, ...] = tuple(stored["classes"])
            self.scenes: list[Listed] = stored["scenes"]
            self.source_digest: str = stored["source_digest"]
            self.fingerprint: str = stored["fingerprint"]
            info = json.loads((folder / "dataset_info.json").read_text(encoding="utf-8"))
            self._scenes_per_shard = int(info["splits"][0]["shardLengths"][0])
            intact = fingerprint(self.classes, self.scenes) == self.fingerprint
        except (OSError, ValueError, LookupError, TypeError):
            intact = False
        if not intact:
            raise self._damaged("its metadata")

    @property
    def description(self) -> str:
        """One line, by which a partial build is never taken for the whole."""
        total, count = SCENES_PER_CLASS * len(MATERIALS), len(self.scenes)
        if is_whole(self.scenes):
            what = f"{NAME} (Wang et al. 2016), whole: {count:,} scenes"
        elif count < total:
            what = f"{NAME}, a PARTIAL build: {format_count(count, 'scene')} of {total:,}"
        else:
            what = f"{NAME}, NOT as published (classes, sizes or masks differ): {count:,} scenes"
        classes = format_count(len(self.classes), "class")
        return f"{what}, {classes}, fingerprint {self.fingerprint[:8]}"

    def origins(self, view_axes: str | None) -> list[Origin]:
        """Its scenes, with their view axes corrected."""
        correction = "auto" if is_auto(view_axes) else parse_view_axes(view_axes)
        return [
            Origin(
                name=scene["name"],
                material=scene["material"],
                place=f"{scene['name']} in {NAME}",
                key=functools.partial(
                    cache.digest, "record", reading.READER_VERSION, scene["content"], correction
                ),
                read=functools.partial(self._read, index, view_axes),
            )
            for index, scene in enumerate(self.scenes)
        ]

    def cache_labels(self, store: cache.Cache, index: int, _info: SceneInfo) -> str | None:
        """Puts a scene's label map into the cache. Returns its digest, or None if it has none."""
        digest = self.scenes[index]["labels"]
        if digest and not store.holds(labels_entry(digest)):
            labels = self._picture(index, "labels", cv2.IMREAD_GRAYSCALE)
            self._verify(index, labels, digest)
            store.put(labels_entry(digest), labels)
        return digest

    def _read(self, index: int, view_axes: str | None) -> reading.Reading:
        rows, columns = self.scenes[index]["grid"]
        lenslet = self._picture(index, "lenslet", cv2.IMREAD_COLOR)[..., ::-1]
        views = einops.rearrange(lenslet, "(h u) (w v) c -> u v h w c", u=rows, v=columns)
        views = np.ascontiguousarray(views)
        self._verify(index, views, self.scenes[index]["content"])
        return reading.Reading(correct_view_axes(views, view_axes)[0], "lenslet", Depth("8-bit"))

    def _picture(self, index: int, feature: str, flags: int) -> np.ndarray:
        # Not by `tfds.builder_from_directory`, which loads TensorFlow wherever that is installed.
        from array_record.python.array_record_module import ArrayRecordReader
        from google.protobuf.message import DecodeError
        from tensorflow_datasets.proto import tf_example_pb2

        shard, place = divmod(index, self._scenes_per_shard)
        try:
            file = next(self.folder.glob(f"*.array_record-{shard:05}-of-*"))
            with contextlib.closing(ArrayRecordReader(str(file), _ONE_RECORD)) as reader:
                example = tf_example_pb2.Example.FromString(reader.read([place])[0])
            encoded = example.features.feature[feature].bytes_list.value[0]
        except (StopIteration, RuntimeError, IndexError, DecodeError) as error:
            raise self._damaged(self.scenes[index]["name"]) from error
        picture = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
        if picture is None:
            raise self._damaged(self.scenes[index]["name"])
        return picture

    def _verify(self, index: int, pixels: np.ndarray, digest: str) -> None:
        if cache.digest(pixels) != digest:
            raise self._damaged(self.scenes[index]["name"])

    def _damaged(self, what: str) -> InputError:
        return InputError(
            f"{self.folder}: the build is damaged ({what} cannot be read). "
            f"Delete this folder and run `tfds build {NAME}` again."
        )
