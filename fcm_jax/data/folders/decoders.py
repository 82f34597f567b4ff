"""How each scene of a folder is decoded, given the company it keeps.

A lenslet image of clear sky shows no pitch, and alone it passes for a photograph. Among light
fields of exactly its size it is one of them.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

from fcm_jax import cache
from fcm_jax.data.decoding import Origin, scan_scene
from fcm_jax.data.folders.entries import SceneEntry
from fcm_jax.errors import InputError
from fcm_jax.files import images, reading
from fcm_jax.lightfield.types import ReadOptions

_LEAST_COMPANY = 3
_SAMPLED = 7
_LIKE_THE_REST = "No layout shows in it, so it was read like the other files of the same size."


def folder_origins(
    entries: Sequence[SceneEntry], options: ReadOptions, store: cache.Cache
) -> list[Origin]:
    """An origin for each entry."""
    by_size = collections.defaultdict(list)
    for entry in entries:
        if options.layout is None and entry.path.suffix.lower() in images.IMAGE_SUFFIXES:
            with contextlib.suppress(InputError, OSError):  # Decoding it will say why.
                by_size[images.image_size(entry.path)].append(entry)
    usual: dict[SceneEntry, ReadOptions | None] = {}
    for group in by_size.values():
        if len(group) >= _LEAST_COMPANY:
            usual |= dict.fromkeys(group, _usual_options(group, options, store))
    return [_origin(entry, options, usual.get(entry)) for entry in entries]


def shared_whites(
    scenes: Sequence[Path], named: Collection[Path], options: ReadOptions
) -> dict[Path, float]:
    """For the darker unmarked 16-bit scenes, the white of the brightest in the same dataset.

    A scene's dataset is the folder that was `named` on the command line, or else its own folder.
    """
    named, guesses = set(named), collections.defaultdict[Path, dict[Path, float]](dict)
    for scene in scenes if len(scenes) > 1 else ():
        if white := reading.guess_white(scene, options):
            folder = next((folder for folder in scene.parents if folder in named), scene.parent)
            guesses[folder][scene.absolute()] = white
    whites: dict[Path, float] = {}
    for own in guesses.values():
        brightest = max(own.values())
        whites |= {scene: brightest for scene in own if own[scene] < brightest}
    return whites


def _usual_options(
    group: Sequence[SceneEntry], options: ReadOptions, store: cache.Cache
) -> ReadOptions | None:
    """The layout and grid that most of a sample show, if they are light fields."""
    sample = group[:: -(-len(group) // _SAMPLED)]
    # Without the correction of the view axes, so that the grid is the stored one.
    as_stored = dataclasses.replace(options, view_axes=None)
    votes: collections.Counter[ReadOptions] = collections.Counter()
    for entry in sample:
        with contextlib.suppress(InputError):
            info = scan_scene(_origin(entry, as_stored, None), store, views=1)
            if info.layout in ("lenslet", "mosaic"):
                grid = "{}x{}".format(*info.grid)
                votes[dataclasses.replace(options, layout=info.layout, grid=grid)] += 1
    return next((usual for usual, count in votes.items() if count > len(sample) / 2), None)


def _origin(entry: SceneEntry, options: ReadOptions, usual: ReadOptions | None) -> Origin:
    def key() -> str:
        files = reading.scene_files(entry.path)
        # A view's name gives its place in the grid, and a suffix chooses the decoder.
        names = [file.suffix.lower() if file == entry.path else file.name for file in files]
        settings = [
            [getattr(o, flag) for flag in vars(ReadOptions())] for o in (options, usual) if o
        ]
        return cache.digest(reading.READER_VERSION, settings, names, cache.digest_files(files))

    def read() -> reading.Reading:
        if usual is None:
            return reading.read(entry.path, options)
        with contextlib.suppress(InputError):  # A damaged file fails again below.
            if (decoded := reading.read(entry.path, options)).layout != "photo":
                return decoded
        return dataclasses.replace(reading.read(entry.path, usual), warnings=(_LIKE_THE_REST,))

    def with_white(white: float) -> Origin:
        like_the_rest = usual and dataclasses.replace(usual, white_level=white)
        return _origin(entry, dataclasses.replace(options, white_level=white), like_the_rest)

    return Origin(entry.name, entry.material, str(entry.path), key, read, with_white)
