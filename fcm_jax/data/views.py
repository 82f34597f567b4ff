"""Writes each scene's central view as a picture, since labelling tools open no light field."""

from pathlib import Path

from PIL import Image

from fcm_jax import storage
from fcm_jax.data.folders.entries import picture_entries
from fcm_jax.data.folders.places import scene_folder
from fcm_jax.data.labels.matching import FLAT_SEPARATOR
from fcm_jax.data.sources import open_pictures
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.workers import in_threads


def write_central_views(data: Path, out: Path, options: ReadOptions) -> int:
    """Names each picture so that its labels find their scene again. Returns how many there are."""
    data, out = data.expanduser().resolve(), out.expanduser().resolve()
    if not data.is_dir() or out.is_relative_to(data):
        raise InputError(f"{data} must be a folder of scenes, and --out a folder outside it.")
    images = scene_folder(data)
    if not (entries := picture_entries(images, options)):
        raise InputError(f"{images}: it is no folder of scenes. Name the folder that holds them.")
    scenes = open_pictures(entries, options)
    out.mkdir(parents=True, exist_ok=True)

    def write(index: int) -> None:
        target = out / f"{entries[index].name.replace('/', FLAT_SEPARATOR)}.png"
        with storage.replacing(target) as scratch:
            Image.fromarray(scenes.views(index)[0]).save(scratch)
            if target.exists() and storage.sha256(target) != storage.sha256(scratch):
                raise InputError(f"{target} holds another picture. Move it, or give another --out.")

    return len(list(in_threads(write, range(len(entries)), "Writing views")))
