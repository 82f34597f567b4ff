"""Rendered scenes, kept in the cache like decoded ones."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import cattrs

from fcm_jax import cache
from fcm_jax.data.labels.labelling import labels_entry
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.lightfield.geometry import centre_of, view_positions
from fcm_jax.synthesis.config import RENDERER_VERSION, SynthesisConfig
from fcm_jax.text import format_count
from fcm_jax.workers import with_progress

if TYPE_CHECKING:
    from fcm_jax.synthesis.scenes import RenderedScene

NAME = "synthetic"


def open_synthetic(config: SynthesisConfig, views: int, whole_grid: bool) -> SceneSet:
    """Renders the scenes that are not yet in the cache."""
    from fcm_jax.synthesis import scenes as renderer  # Other sources open without JAX.

    store = cache.Cache()
    classes = renderer.class_names(config)
    offsets = view_positions(views, whole_grid) - views // 2
    recipe = _recipe(config)
    wanted = [(material, index) for material in classes for index in range(config.scenes)]

    scenes, view_files, label_files = [], [], []
    for material, index in with_progress(wanted, "Rendering"):
        key = cache.digest(recipe, material, index, offsets)
        entries = (f"{key}.views", labels_entry(key))
        stored = store.get_json(f"{key}.info")
        if stored and all(map(store.holds, entries)):
            scene = cattrs.structure(stored, Scene)
        else:
            rendered = renderer.render_scene(config, material, index, offsets)
            scene = _describe(rendered, views)
            store.put(entries[0], rendered.views)
            store.put(entries[1], rendered.labels)
            store.put_json(f"{key}.info", vars(scene))
        split_key = cache.digest(config.seed, index, None if config.shares_stages else material)
        scenes.append(dataclasses.replace(scene, split_key=split_key))
        view_files.append(store.folder / entries[0])
        label_files.append(store.folder / entries[1])

    # Of the recipe, not the pixels: processors round differently, and a run may move between them.
    fingerprint = cache.digest(recipe, wanted)
    height, width = scenes[0].size
    description = (
        f"{NAME}: {format_count(len(scenes), 'rendered scene')} of {width}x{height}, "
        f"{format_count(len(classes), 'class')}, seed {config.seed}"
    )
    return SceneSet(
        source=Source("synthetic", (NAME,), description, fingerprint, False, config.seed),
        classes=tuple(classes),
        scenes=tuple(scenes),
        views_per_side=views,
        whole_grid=whole_grid,
        view_files=tuple(view_files),
        label_files=tuple(label_files),
    )


def _recipe(config: SynthesisConfig) -> str:
    """All that a scene depends on. Their number is left out, so a larger set reuses a smaller."""
    settings = dataclasses.asdict(config) | {"scenes": None}
    # Stored runs know their sets by a digest without the settings that came later.
    if not config.look_alikes:
        del settings["look_alikes"]
    if not (config.twins and config.vary_camera):
        del settings["vary_camera"]
    if config.assets:
        folder = Path(config.assets).expanduser()
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        settings["assets"] = [str(f.relative_to(folder)) for f in files], cache.digest_files(files)
    return cache.digest(RENDERER_VERSION, settings)


def _describe(rendered: "RenderedScene", views: int) -> Scene:
    height, width = rendered.labels.shape
    return Scene(
        name=rendered.name,
        material=rendered.material,
        digest=cache.digest(centre_of(rendered.views)),
        size=(height, width),
        grid=(views, views),
        has_mask=True,
        disparity=rendered.disparity,
    )
