"""The paper's two ablations and its comparison of models, as ordinary runs with one budget."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fcm_jax import cache
from fcm_jax.data.patches import grid_patches
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.data.splits import make_split, read_split
from fcm_jax.errors import InputError
from fcm_jax.evaluation import folds
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.evaluation.run import evaluate
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.geometry import most_views
from fcm_jax.models.building import build_model
from fcm_jax.models.config import VIEW_COUNTS
from fcm_jax.models.spec import load_plugins, plugged_in
from fcm_jax.options import given, override
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.reporting import publication
from fcm_jax.reporting.ablation_report import FILES, Result, Series, write_ablation
from fcm_jax.runs.checkpoints import read_progress
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import read_model
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.training import defaults
from fcm_jax.training.health import WATCH_STEPS, CannotLearnError
from fcm_jax.training.options import AblationOptions, TrainOptions
from fcm_jax.training.resolve import merge_model, train

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = WATCH_STEPS - 100  # so that a run which collapses has one to score
_OTHER_BASELINES = ("average", "viewpool", "stack", "epi", "4d-filter")


class Variant(NamedTuple):
    name: str
    settings: dict[str, Any]
    """Of `TrainOptions`."""
    series: tuple[Series, ...] = ("models",)
    in_paper: bool = False


def ablate(options: AblationOptions) -> Path:
    """Trains and scores whatever is not done yet, and returns the report's path."""
    load_plugins(options.plugin)
    data = options.data or (default_source(),)
    synthesis = override(SynthesisConfig(), options.synthetic)
    scenes = open_scenes(data, views=1, read=options.read, synthesis=synthesis)
    synthetic = scenes.source.kind == "synthetic"
    available = 9 if synthetic else min(most_views(scene.grid) for scene in scenes.scenes)
    if options.task == "segment":
        if available < 3:
            raise InputError(f"{scenes.source.location}: every scene needs 3x3 views or more.")
        scenes = open_scenes(data, views=3, read=options.read, synthesis=synthesis)
        return _cross_validate(options, scenes)
    variants = {variant.name: variant for variant in _variants(options, available)}
    if unknown := sorted(set(options.only) - variants.keys()):
        raise InputError(f"--only {unknown[0]}: for this data, choose from {' '.join(variants)}.")
    paper = options.preset == "paper"
    usual = [name for name, variant in variants.items() if variant.in_paper or not paper]
    steps = defaults.ABLATION_STEPS if options.steps is None and not paper else options.steps
    runs = {
        (name, seed): TrainOptions(
            options.workdir / name / f"seed-{seed}",
            data,
            **given(options, "split", "preset", "patch_size", "batch_size", "read", "synthetic"),
            steps=steps,
            decay_every=steps and max(1, round(defaults.ABLATION_DECAY_AT * steps)),
            checkpoint_every=_CHECKPOINT_EVERY,
            seed=seed,
            **variant.settings,
        )
        for seed in options.seeds
        for name, variant in variants.items()
        if name in (options.only or usual)
    }
    publication.claim(options.workdir, FILES, "variants")
    for run in runs.values():
        _check_run(run)
    for seed in options.seeds[:1] if options.split else options.seeds:
        _check_test_scenes(options, scenes, seed)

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
        folder = RunFolder(run.workdir)
        if not folder.steps():
            continue
        progress = read_progress(folder.checkpoint(folder.steps()[0]))
        scores = _scores(run.workdir, progress.best_step or progress.step)
        series, views = variants[name].series, variants[name].settings["views"]
        results.append(Result(name, series, views, run.layers, seed, scores, progress.history))
    if not results:
        raise InputError(f"every run in {options.workdir} failed before its first checkpoint.")
    length = f"{steps} steps" if steps else "the paper's schedule, in steps"
    budget = f"{length} of {options.batch_size} patches of {options.patch_size} px"
    budget += ", --preset paper" if paper else ""
    return write_ablation(
        options.workdir, results, failed, budget, paper_dataset=scenes.source.is_paper_dataset
    )


def _cross_validate(options: AblationOptions, scenes: SceneSet) -> Path:
    """The segmenter with and without the views, from one start and by one recipe."""
    shared = given(options, "init_from", "steps", "read", "synthetic")
    shared |= {"data": scenes.source.locations, "task": "segment"}
    start = TrainedRun(read_model(options.init_from))
    if not start.stored.config.model.learns_from_points:
        raise InputError(f"--init-from {options.init_from} is no segmenter. Try shipped.")

    def trained(workdir: Path, split: Path, views: int) -> TrainedRun:
        if train(TrainOptions(workdir, split=(split,), views=views, **shared)).stopped_by:
            raise KeyboardInterrupt
        return TrainedRun(read_model(workdir), cache.Cache())

    publication.claim(options.workdir, [folds.RECORD], "per_scene")
    held_out = folds.deal_folds(scenes, start, options.folds)
    return folds.compare_views(options.workdir, scenes, held_out, trained)


def _scores(run: Path, step: int) -> dict[str, Any]:
    """Kept apart from `eval/`, where the user may have scored something else."""
    out = run / "ablation"
    if (out / "report.html").exists():
        stored = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
        if stored["step"] == step:
            return stored
    return evaluate(EvalOptions(run, out=out)).metrics


def _check_test_scenes(options: AblationOptions, scenes: SceneSet, seed: int) -> None:
    """Finds now what would stop the scoring hours later."""
    files, listed = options.split, scenes.scenes
    test = set((read_split(files, listed) if files else make_split(listed, seed)).test)
    indices = [index for index, scene in enumerate(listed) if scene.name in test]
    if not len(grid_patches(scenes, indices, options.patch_size)):
        raise InputError(
            f"{scenes.source.location} has no test scene with a labelled patch of this size. "
            "Give two scenes or more to a class, or a smaller --patch-size."
        )


def _check_run(run: TrainOptions) -> None:
    """Finds now what would stop this run when its turn comes."""
    model, _ = merge_model(run, None, None)
    build_model(model, 2)
    if model.backbone:
        find_weights(model.backbone)
    if not (earlier := RunFolder(run.workdir).config()):
        return
    if earlier.recipe.preset != run.preset:
        raise InputError(
            f"{run.workdir} has --preset {earlier.recipe.preset}. Use another --workdir."
        )
    if run.steps != (None if earlier.stop.stop_early else earlier.stop.steps):
        raise InputError(
            f"{run.workdir} was given {earlier.stop.steps} steps. Since the learning rate "
            "follows the budget, other --steps need another --workdir."
        )


def _variants(options: AblationOptions, available: int) -> Iterator[Variant]:
    usual = min(options.views, available)
    yield Variant("fcm", {"views": usual, "layers": 4}, ("models", "views", "layers"), True)
    for views in (n for n in VIEW_COUNTS if usual != n <= available):
        name = f"fcm-{views}-views" if views > 1 else "fcm-1-view"
        yield Variant(name, {"views": views, "layers": 4}, ("views",), views > 1)
    deepest = [layers for layers in (5, 6) if options.patch_size % 2**layers == 0][-1:]
    for layers in (2, *deepest):
        yield Variant(f"fcm-{layers}-layers", {"views": usual, "layers": layers}, ("layers",), True)

    fine_tuned = {"views": usual, "backbone": options.backbone}
    two_stream = {"model": "two-stream", "views": usual, "backbone": options.frozen_backbone}
    yield Variant("center", fine_tuned | {"model": "center", "views": 1}, in_paper=True)
    yield Variant("appearance-stream", two_stream | {"views": 1})
    if usual > 1:
        yield Variant("angular-filter", fine_tuned | {"model": "angular-filter"}, in_paper=True)
        yield from (Variant(name, fine_tuned | {"model": name}) for name in _OTHER_BASELINES)
        if options.preset != "paper":
            yield Variant("fcm-paper-network", {"views": usual, "encoder": "views"})
        yield Variant("angular-stream", two_stream | {"backbone": "none"})
        yield Variant("two-stream", two_stream)
    for spec in (spec for spec in plugged_in() if spec.patch):
        views = 1 if spec.views == "center" else usual
        yield Variant(spec.name, {"model": spec.name, "views": views}, in_paper=True)
