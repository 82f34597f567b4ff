"""Opens what `--data` names."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from fcm_jax import cache
from fcm_jax.data import blanks, decoding, synthetic
from fcm_jax.data.decoding import Origin, SceneInfo, views_entry
from fcm_jax.data.duplicates import list_copies
from fcm_jax.data.folders.decoders import folder_origins
from fcm_jax.data.folders.listing import SceneEntry, list_folder
from fcm_jax.data.labels import labelling
from fcm_jax.data.labels.labelling import labels_entry
from fcm_jax.data.mixing import mix
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions, ReadOptions
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.text import format_count, format_list
from fcm_jax.workers import in_threads

log = logging.getLogger(__name__)


def default_source() -> str:
    """The light-field dataset if it has been built, else synthetic scenes."""
    return built.NAME if built.find_build(built.data_dir()) else synthetic.NAME


def open_scenes(
    data: str | Path | Sequence[str | Path] | None,
    *,
    views: int | None = None,
    whole_grid: bool = False,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    synthesis: SynthesisConfig = SynthesisConfig(),  # noqa: B008
) -> SceneSet:
    """Decodes or renders scenes into the cache, as far as they are not there already.

    Args:
        data: "lf_material", "synthetic", "blanks", a scene folder, the folder of a built
            dataset, or None for `default_source()`. Several are mixed, by their classes' names.
        views: Views per side. None is 7, or the most that every scene has.
        whole_grid: Whether to keep all views, or only those of the four slices.
        read: How files are read.
        synthesis: What "synthetic" renders.
    """
    if views is not None and (views < 1 or views % 2 == 0):
        raise InputError(f"--views {views} has no central view. Use 1, 3, 5, 7 or 9.")
    if data is not None and not isinstance(data, str | Path):
        sources = data

        def open_each(views: int | None) -> list[SceneSet]:
            return [
                open_scenes(one, views=views, whole_grid=whole_grid, read=read, synthesis=synthesis)
                for one in sources
            ]

        parts = open_each(views)
        if len(sides := {part.views_per_side for part in parts}) > 1:
            log.info(
                f"Reading {min(sides)}x{min(sides)} views of every source, as one has no more."
            )
            parts = open_each(min(sides))
        return mix(parts)
    data = default_source() if data is None else data
    if data == synthetic.NAME:
        if Path(synthetic.NAME).is_dir():
            log.info(f"Using rendered scenes. For the folder of that name, pass --data ./{data}.")
        return synthetic.open_synthetic(synthesis, views or decoding.DEFAULT_VIEWS, whole_grid)
    if data == blanks.NAME and not Path(data).is_dir():
        return blanks.open_blanks(views or decoding.DEFAULT_VIEWS, whole_grid)
    if data and (build := built.named_build(data)):
        return _open_build(build, views, whole_grid, read)
    folder = Path(data).expanduser().resolve()
    if not data or not folder.exists():
        raise InputError(
            f"--data {data}: there is no such folder. "
            f"Give a scene folder, {built.NAME} or {synthetic.NAME}."
        )
    return _open_folder(folder, views, whole_grid, read)


def open_pictures(entries: Sequence[SceneEntry], read: ReadOptions) -> SceneSet:
    """The central views of some files, each labelled by its folder alone."""
    origins = folder_origins(entries, read, cache.Cache())
    classes = tuple(dict.fromkeys(entry.material for entry in entries))
    return _decode(Path(), classes, origins, lambda *_: None, 1, False, read)


def _open_folder(folder: Path, views: int | None, whole_grid: bool, read: ReadOptions) -> SceneSet:
    store, listing = cache.Cache(), list_folder(folder)
    plan = labelling.plan_labels(listing, store, DataOptions(**vars(read)))

    labelled = list(plan.materials)

    def labels(index: int, info: SceneInfo) -> str | None:
        return plan.cache_labels(labelled[index], info, store)

    entries = [dataclasses.replace(e, material=plan.materials[e]) for e in labelled]
    origins = folder_origins(entries, read, store)
    scenes = _decode(folder, plan.classes, origins, labels, views, whole_grid, read, plan.sets)
    return _with_notes(scenes, *listing.notes, *plan.notes)


def _open_build(folder: Path, views: int | None, whole_grid: bool, read: ReadOptions) -> SceneSet:
    build = built.Build(folder)
    labels = functools.partial(build.cache_labels, cache.Cache())
    origins = build.origins(read.view_axes)
    scenes = _decode(folder, build.classes, origins, labels, views, whole_grid, read)
    source = dataclasses.replace(scenes.source, kind="lf_material", description=build.description)
    return _with_notes(dataclasses.replace(scenes, source=source))


def _decode(
    folder: Path,
    classes: tuple[str, ...],
    origins: Sequence[Origin],
    cache_labels: Callable[[int, SceneInfo], str | None],
    views: int | None,
    whole_grid: bool,
    read: ReadOptions,
    sets: tuple[str, ...] = (),
) -> SceneSet:
    """`cache_labels` stores a scene's label map and gives its digest, or None if it has no mask."""
    store = cache.Cache()
    infos, views = decoding.cache_views(origins, store, views, whole_grid)
    if views > 1:
        decoding.check_view_axes(origins, infos, read.view_axes)
    masks = list(
        in_threads(lambda i: cache_labels(i, infos[i]), range(len(infos)), "Reading masks")
    )
    rows = list(zip(origins, infos, masks, strict=True))
    listed = [built.list_scene(o.name, o.material, info, mask) for o, info, mask in rows]
    fingerprint = built.fingerprint(classes + sets, listed)
    noun = "photograph" if all(info.grid == (1, 1) for info in infos) else "scene"
    description = (
        f"folder {folder}: {format_count(len(infos), noun)}, "
        f"{format_count(len(classes), 'class')}, fingerprint {fingerprint[:8]}"
    )
    return SceneSet(
        source=Source("folder", (str(folder),), description, fingerprint, built.is_whole(listed)),
        classes=classes,
        scenes=tuple(
            Scene(
                o.name,
                o.material,
                i.digest,
                i.size,
                i.grid,
                bool(mask),
                i.disparity,
                i.perceptual_hash,
            )
            for o, i, mask in rows
        ),
        views_per_side=views,
        whole_grid=whole_grid,
        view_files=tuple(store.folder / views_entry(i.content, views, whole_grid) for i in infos),
        label_files=tuple(store.folder / labels_entry(mask) if mask else None for mask in masks),
        sets=sets,
    )


def _with_notes(data: SceneSet, *notes: str) -> SceneSet:
    for note in notes:
        log.info(note)
    if bare := [scene.name for scene in data.scenes if not scene.has_mask]:
        which = f": {format_list(bare)}" if len(bare) < len(data.scenes) else ""
        log.info(
            f"No mask for {format_count(len(bare), 'scene')}, so the folder is the label{which}."
        )
    if copies := list_copies([scene.name for scene in data.scenes], data.scenes):
        log.info(
            f"Scenes with the same central view stay on one side of a split: {format_list(copies)}."
        )
    return data
