"""Writes synthetic scenes as a scene folder, in the light-field dataset's layout."""

import dataclasses
import json
from pathlib import Path

import einops
from PIL import Image
from tqdm import tqdm

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.files.reading import read_light_field
from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.lightfield.palette import palette
from fcm_jax.synthesis.config import MOST_VIEWS, RENDERER_VERSION, SynthesisConfig
from fcm_jax.synthesis.scenes import RenderedScene, class_names, render_scenes

_SCRATCH = ".unfinished-synth"
_LOCK = ".synth.lock"
_RECORD = "synthetic.json"


def write_scenes(config: SynthesisConfig, views: int, folder: Path) -> int:
    """Fills a new or empty folder with light fields and their masks. Returns how many scenes."""
    if views % 2 == 0 or not 1 <= views <= MOST_VIEWS:
        raise InputError(f"--views is {views}: give an odd number from 1 to {MOST_VIEWS}")
    classes = class_names(config)
    total = len(classes) * config.scenes
    scenes = render_scenes(config, view_positions(views, whole_grid=True) - views // 2)
    record = {"renderer_version": RENDERER_VERSION, "views": views, **dataclasses.asdict(config)}
    _require_empty(folder)
    with storage.locked(folder / _LOCK, f"{folder} is being filled by another run: change --out"):
        try:
            with storage.replacing_folder(folder, folder / _SCRATCH) as scratch:
                for scene in tqdm(scenes, "Rendering", total, unit="scene", disable=None):
                    _write_scene(scene, views, classes, scratch)
                (scratch / _RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
                _require_empty(folder)
        finally:
            (folder / _LOCK).unlink(missing_ok=True)
    return total


def _write_scene(scene: RenderedScene, views: int, classes: tuple[str, ...], folder: Path) -> None:
    mask = Image.fromarray(scene.labels)
    mask.putpalette(palette(classes).tobytes())
    _save(mask, folder / "label" / f"{scene.name}.png")
    path = folder / "image" / f"{scene.name}.png"
    lenslet = einops.rearrange(scene.views, "(u v) y x rgb -> (y u) (x v) rgb", u=views)
    _save(Image.fromarray(lenslet), path)
    # A few small views near the focal plane can interleave into what looks like one photograph.
    if views > 1 and not _shows_its_grid(path, views):
        path.unlink()
        for index, view in enumerate(scene.views):
            name = f"view_{index // views:02}_{index % views:02}.png"
            _save(Image.fromarray(view), path.with_suffix("") / name)


def _shows_its_grid(path: Path, views: int) -> bool:
    try:
        return read_light_field(path).shape[:2] == (views, views)
    except InputError:
        return False


def _save(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Sensor noise hardly compresses, and trying harder takes longer than rendering.
    picture.save(path, compress_level=1)


def _require_empty(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give --out a new or empty folder")
    found = sorted(path.name for path in folder.glob("*") if not path.name.startswith("."))
    if found:
        raise InputError(f"{folder} already holds {found[0]}: give --out a new or empty folder")
