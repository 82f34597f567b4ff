"""Opens what `--data` names."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from fcm_jax import cache
from fcm_jax.data import blanks, decoding, synthetic
from fcm_jax.data.decoding import Origin, SceneInfo, views_entry
from fcm_jax.data.duplicates import list_copies
from fcm_jax.data.findings import Findings
from fcm_jax.data.folders.decoders import folder_origins
from fcm_jax.data.folders.entries import SceneEntry
from fcm_jax.data.folders.listing import list_folder
from fcm_jax.data.labels import labelling
from fcm_jax.data.labels.labelling import labels_entry
from fcm_jax.data.mixing import mix
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.data.splits import with_folder_sides
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions, ReadOptions
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StoredScenes:
    """The scenes of a folder or a build, before they are decoded."""

    folder: Path
    origins: Sequence[Origin]
    classes: tuple[str, ...]
    sets: tuple[str, ...] = ()
    cache_labels: Callable[[int, SceneInfo], str | None] | None = None
    """Stores a scene's label map and gives its digest, or None if the scene has no mask."""
    notes: Sequence[str] = ()
    build: str | None = None
    """The description of a build."""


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
    stored = find_stored(data, read)
    scenes, _ = decode(stored, views, whole_grid, read, Findings())
    if copies := list_copies(scenes.scenes):
        log.info(f"Copies stay on one side of a split: {format_list(copies)}.")
    return scenes


def open_views_or_centres(data: Sequence[str], *, views: int | None, **options: Any) -> SceneSet:
    """For a model that can do without the views: the central ones, if a scene's cannot be used."""
    try:
        return open_scenes(data, views=views, **options)
    except InputError as refusal:
        scenes = open_scenes(data, views=1, **options)
        if any(scene.grid != (1, 1) for scene in scenes.scenes):
            log.warning(f"Reading only the central views, because of {refusal}")
        return scenes


def open_pictures(entries: Sequence[SceneEntry], read: ReadOptions) -> SceneSet:
    """The central views of some files, each labelled by its folder alone."""
    return decode(unlabelled(entries, read), 1, False, read, Findings())[0]


def unlabelled(entries: Sequence[SceneEntry], read: ReadOptions) -> StoredScenes:
    classes = tuple(dict.fromkeys(entry.material for entry in entries))
    return StoredScenes(Path(), folder_origins(entries, read, cache.Cache()), classes)


def find_stored(data: str | Path, read: ReadOptions) -> StoredScenes:
    """The scenes and the classes of a build or of a scene folder."""
    store = cache.Cache()
    if data and (folder := built.named_build(data)):
        build = built.Build(folder)
        labels = functools.partial(build.cache_labels, store)
        origins = build.origins(read.view_axes)
        return StoredScenes(folder, origins, build.classes, (), labels, build=build.description)
    folder = Path(data).expanduser().resolve()
    if not data or not folder.exists():
        raise InputError(
            f"--data {data}: there is no such folder. "
            f"Give a scene folder, {built.NAME} or {synthetic.NAME}."
        )
    listing = list_folder(folder)
    plan = labelling.plan_labels(listing, store, DataOptions(**vars(read)))
    labelled = list(plan.materials)
    entries = [dataclasses.replace(e, material=plan.materials[e]) for e in labelled]
    notes = [*listing.notes, *plan.notes]

    def cache_labels(index: int, info: SceneInfo) -> str | None:
        return plan.cache_labels(labelled[index], info, store)

    origins = folder_origins(entries, read, store)
    return StoredScenes(folder, origins, plan.classes, plan.sets, cache_labels, notes)


def decode(
    stored: StoredScenes, views: int | None, whole_grid: bool, read: ReadOptions, findings: Findings
) -> tuple[SceneSet, dict[Origin, SceneInfo]]:
    """Puts views and labels into the cache. Also returns what decoding each scene showed."""
    found, views = decoding.cache_views(stored.origins, views, whole_grid, findings)
    if views > 1:
        decoding.check_view_axes(found, read.view_axes)
    places = {origin.name: index for index, origin in enumerate(stored.origins)}

    def cache_labels(origin: Origin) -> str | None:
        place = places[origin.name]
        return stored.cache_labels(place, found[origin]) if stored.cache_labels else None

    masks = dict(findings.each(cache_labels, list(found), "Reading masks"))
    findings.note(*stored.notes)
    if stored.cache_labels and (bare := [o.name for o, mask in masks.items() if not mask]):
        which = f": {format_list(bare)}" if len(bare) < len(masks) else ""
        findings.note(
            f"No mask for {format_count(len(bare), 'scene')}, so the folder is the label{which}."
        )

    folder = cache.Cache().folder
    data = SceneSet(
        source=_source(stored, found, masks),
        classes=stored.classes,
        scenes=with_folder_sides([_scene(o, found[o], bool(mask)) for o, mask in masks.items()]),
        views_per_side=views,
        whole_grid=whole_grid,
        view_files=tuple(folder / views_entry(found[o].content, views, whole_grid) for o in masks),
        label_files=tuple(folder / labels_entry(mask) if mask else None for mask in masks.values()),
        sets=stored.sets,
    )
    return data, found


def _scene(origin: Origin, info: SceneInfo, has_mask: bool) -> Scene:
    measured = info.digest, info.size, info.grid, has_mask, info.disparity, info.perceptual_hash
    return Scene(origin.name, origin.material, *measured)


def _source(
    stored: StoredScenes, found: dict[Origin, SceneInfo], masks: dict[Origin, str | None]
) -> Source:
    listed = [built.list_scene(o.name, o.material, found[o], mask) for o, mask in masks.items()]
    fingerprint = built.fingerprint(stored.classes + stored.sets, listed)
    noun = "photograph" if all(info.grid == (1, 1) for info in found.values()) else "scene"
    description = stored.build or (
        f"folder {stored.folder}: {format_count(len(listed), noun)}, "
        f"{format_count(len(stored.classes), 'class')}, fingerprint {fingerprint[:8]}"
    )
    kind: Literal["lf_material", "folder"] = "lf_material" if stored.build else "folder"
    return Source(kind, (str(stored.folder),), description, fingerprint, built.is_whole(listed))
