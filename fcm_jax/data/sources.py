"""Opens what `--data` names."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from fcm_jax.data import built, cache, decoding, labelling, synthetic
from fcm_jax.data.decoding import Facts, Origin
from fcm_jax.data.folders import list_folder
from fcm_jax.data.origins import folder_origins
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.data.wording import counted, some
from fcm_jax.data.workers import in_threads
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.synthesis.config import SynthesisConfig

log = logging.getLogger(__name__)


def default_source() -> str:
    """The light-field dataset if it has been built, else synthetic scenes."""
    return built.NAME if built.find_build(built.data_dir()) else synthetic.NAME


def open_scenes(
    data: str | Path | None,
    *,
    views: int | None = None,
    whole_grid: bool = False,
    read: ReadOptions = ReadOptions(),  # noqa: B008
    synthesis: SynthesisConfig = SynthesisConfig(),  # noqa: B008
) -> SceneSet:
    """Decodes or renders scenes into the cache, as far as they are not there already.

    Args:
        data: "lf_material", "synthetic", a scene folder, the folder of a built dataset, or None
            for `default_source()`.
        views: Views per side. None is 7, or the most that every scene has.
        whole_grid: Whether to keep all views, or only those of the four slices.
        read: How files are read.
        synthesis: What "synthetic" renders.
    """
    if views is not None and (views < 1 or views % 2 == 0):
        raise InputError(f"--views {views} has no central view. Use 1, 3, 5, 7 or 9.")
    data = default_source() if data is None else data
    if data == synthetic.NAME:
        if Path(synthetic.NAME).is_dir():
            log.info(f"Using rendered scenes. For the folder of that name, pass --data ./{data}.")
        return synthetic.open_synthetic(synthesis, views or decoding.DEFAULT_VIEWS, whole_grid)
    if data == built.NAME:
        return _open_build(built.require_build(), views, whole_grid, read)
    folder = Path(data).expanduser().resolve()
    if not data or not folder.exists():
        raise InputError(
            f"--data {data}: there is no such folder. "
            f"Give a scene folder, {built.NAME} or {synthetic.NAME}."
        )
    if build := built.find_build(folder):
        return _open_build(build, views, whole_grid, read)
    return _open_folder(folder, views, whole_grid, read)


@dataclasses.dataclass(frozen=True)
class _Decoded:
    """Scenes whose views and labels are in the cache."""

    classes: tuple[str, ...]
    origins: Sequence[Origin]
    facts: Sequence[Facts]
    labels: Sequence[str | None]
    """The digest of each label map; None for a scene with no mask."""
    views: int
    whole_grid: bool


def _open_folder(folder: Path, views: int | None, whole_grid: bool, read: ReadOptions) -> SceneSet:
    store = cache.Cache()
    listing = list_folder(folder)
    plan = labelling.plan_labels(listing, store)
    origins = folder_origins(listing.entries, read, store)
    facts, views = decoding.cache_views(origins, store, views, whole_grid)
    if views > 1:
        decoding.check_view_axes(origins, facts, read.view_axes)

    def cache_labels(index: int) -> str | None:
        recipe = plan.recipes.get(listing.entries[index])
        return labelling.cache_labels(recipe, facts[index], store) if recipe else None

    labels = list(in_threads(cache_labels, range(len(origins)), "Reading masks"))
    for note in (*listing.notes, *plan.notes):
        log.info(note)
    decoded = _Decoded(plan.classes, origins, facts, labels, views, whole_grid)
    return _scene_set(folder, decoded, store)


def _open_build(folder: Path, views: int | None, whole_grid: bool, read: ReadOptions) -> SceneSet:
    store = cache.Cache()
    build = built.Build(folder)
    origins = build.origins(read.view_axes)
    facts, views = decoding.cache_views(origins, store, views, whole_grid)
    if views > 1:
        decoding.check_view_axes(origins, facts, read.view_axes)
    decoded = _Decoded(build.classes, origins, facts, build.cache_labels(store), views, whole_grid)
    scenes = _scene_set(folder, decoded, store)
    source = dataclasses.replace(scenes.source, kind="lf_material", description=build.description)
    return dataclasses.replace(scenes, source=source)


def _scene_set(folder: Path, decoded: _Decoded, store: cache.Cache) -> SceneSet:
    rows = list(zip(decoded.origins, decoded.facts, decoded.labels, strict=True))
    scenes = tuple(
        Scene(o.name, o.material, f.digest, f.size, f.grid, labels is not None, f.disparity)
        for o, f, labels in rows
    )
    _log_notes(scenes)
    listed = [built.list_scene(o.name, o.material, f, labels) for o, f, labels in rows]
    fingerprint = built.fingerprint(decoded.classes, listed)
    noun = "photograph" if all(scene.grid == (1, 1) for scene in scenes) else "scene"
    description = (
        f"folder {folder}: {counted(len(scenes), noun)}, "
        f"{counted(len(decoded.classes), 'class')}, fingerprint {fingerprint[:8]}"
    )
    return SceneSet(
        source=Source("folder", str(folder), description, fingerprint, built.is_whole(listed)),
        classes=decoded.classes,
        scenes=scenes,
        views_per_side=decoded.views,
        whole_grid=decoded.whole_grid,
        view_files=tuple(
            store.folder / decoding.views_entry(facts.content, decoded.views, decoded.whole_grid)
            for facts in decoded.facts
        ),
        label_files=tuple(
            store.folder / labelling.labels_entry(labels) if labels else None
            for labels in decoded.labels
        ),
    )


def _log_notes(scenes: Sequence[Scene]) -> None:
    if bare := [scene.name for scene in scenes if not scene.has_mask]:
        which = f": {some(bare)}" if len(bare) < len(scenes) else ""
        log.info(f"No mask for {counted(len(bare), 'scene')}, so the folder is the label{which}.")
    copies = collections.defaultdict(list)
    for scene in scenes:
        copies[scene.digest].append(scene.name)
    if groups := [" = ".join(names[:3]) for names in copies.values() if len(names) > 1]:
        log.info(f"Scenes with the same central view stay on one side of a split: {some(groups)}.")
