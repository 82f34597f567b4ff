"""The paper's two ablations and its comparison of models, as ordinary runs with one budget."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fcm_jax import storage
from fcm_jax.data.patches import grid_patches
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.data.splits import make_split
from fcm_jax.errors import InputError
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.evaluation.run import evaluate
from fcm_jax.lightfield.geometry import most_views
from fcm_jax.models.building import build_model
from fcm_jax.models.spec import load_plugins, plugged_in
from fcm_jax.options import given, override
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.reporting.ablation_report import Result, write_ablation
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import read_model
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.training.health import WATCH_STEPS, CannotLearnError
from fcm_jax.training.options import AblationOptions, TrainOptions
from fcm_jax.training.run import train
from fcm_jax.training.settings import merge_model

log = logging.getLogger(__name__)

_DECAY_AT = 0.8
_CHECKPOINT_EVERY = WATCH_STEPS - 100  # so that a run which collapses has one to score


def ablate(options: AblationOptions) -> Path:
    """Trains and scores whatever is not done yet, and returns the report's path."""
    load_plugins(options.plugin)
    data = options.data or (default_source(),)
    synthesis = override(SynthesisConfig(), options.synthetic)
    scenes = open_scenes(data, views=1, read=options.read, synthesis=synthesis)
    synthetic = scenes.source.kind == "synthetic"
    available = 9 if synthetic else min(most_views(scene.grid) for scene in scenes.scenes)
    variants = dict(_variants(options, available))
    if unknown := sorted(set(options.only) - variants.keys()):
        raise InputError(f"--only {unknown[0]}: for this data, choose from {' '.join(variants)}.")
    runs = {
        (name, seed): TrainOptions(
            options.workdir / name / f"seed-{seed}",
            data,
            **given(options, "patch_size", "batch_size", "steps", "read", "synthetic"),
            decay_every=max(1, round(_DECAY_AT * options.steps)),
            checkpoint_every=_CHECKPOINT_EVERY,
            seed=seed,
            **settings,
        )
        for seed in options.seeds
        for name, settings in variants.items()
        if name in options.only or not options.only
    }
    storage.refuse_foreign(options.workdir / "results.json", '"variants":')
    storage.refuse_foreign(options.workdir / "report.html", "Ablations and baselines")
    for run in runs.values():
        _check(run, scenes)

    results, failed = [], []
    for (name, seed), run in runs.items():
        log.info(f"\n== {name}, seed {seed}")
        try:
            if train(run).stopped_by:
                raise KeyboardInterrupt
        except CannotLearnError as error:
            # Still scored: chance is a 2D model's true result on twins, and leaving out a
            # variant's bad seeds would flatter it.
            failed.append(f"{name}, seed {seed}")
            log.warning(f"{name}: {str(error).split('. ')[0]}.")
            if not RunFolder(run.workdir).steps():
                continue
        results.append(Result(name, run.views or 1, run.layers, seed, _scores(run.workdir)))
    if not results:
        raise InputError(f"every run in {options.workdir} failed before its first checkpoint.")
    budget = f"{options.steps} steps of {options.batch_size} patches of {options.patch_size} px"
    return write_ablation(
        options.workdir, results, failed, budget, paper_dataset=scenes.source.is_paper_dataset
    )


def _scores(run: Path) -> dict[str, Any]:
    """Kept apart from `eval/`, where the user may have scored something else."""
    out = run / "ablation"
    if (out / "report.html").exists():
        stored = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
        if stored["step"] == read_model(run).step:
            return stored
    return evaluate(EvalOptions(run, out=out)).metrics


def _check(run: TrainOptions, scenes: SceneSet) -> None:
    """Finds now what would stop this run, or its scoring, hours later."""
    model, _ = merge_model(run, None, None)
    build_model(model, 2)
    if model.backbone:
        find_weights(model.backbone)
    test = set(make_split(scenes.scenes, run.seed or 0).test)
    indices = [index for index, scene in enumerate(scenes.scenes) if scene.name in test]
    if not len(grid_patches(scenes, indices, model.patch_size)):
        raise InputError(
            f"{scenes.source.location} has no test scene with a labelled patch of "
            f"{model.patch_size} px. Give two scenes or more to a class, or a smaller --patch-size."
        )
    if (earlier := RunFolder(run.workdir).config()) and earlier.stop.steps != run.steps:
        raise InputError(
            f"{run.workdir} was given {earlier.stop.steps} steps. Since the learning rate "
            "follows the budget, other --steps need another --workdir."
        )


def _variants(options: AblationOptions, available: int) -> Iterator[tuple[str, dict[str, Any]]]:
    usual = min(options.views, available)
    for views in sorted({usual, *range(3, min(available, 9) + 1, 2)}):
        yield "fcm" if views == usual else f"fcm-{views}-views", {"views": views, "layers": 4}
    for layers in (2, 6):
        yield f"fcm-{layers}-layers", {"views": usual, "layers": layers}
    yield "center", {"model": "center", "views": 1, "backbone": options.backbone}
    two_stream = {"model": "two-stream", "backbone": options.frozen_backbone}
    yield "appearance-stream", two_stream | {"views": 1}
    if usual > 1:
        yield (
            "angular-filter",
            {"model": "angular-filter", "views": usual, "backbone": options.backbone},
        )
        yield "angular-stream", two_stream | {"views": usual, "backbone": "none"}
        yield "two-stream", two_stream | {"views": usual}
    for spec in (spec for spec in plugged_in() if spec.patch):
        yield spec.name, {"model": spec.name, "views": 1 if spec.views == "center" else usual}
