"""The paper's two ablations and its comparison of models, as ordinary runs with one budget."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.errors import InputError
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.evaluation.run import evaluate
from fcm_jax.lightfield.geometry import most_views
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.reporting.ablation_report import Result, write_ablation
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.stored import load_model
from fcm_jax.training.health import WATCH_STEPS, CannotLearnError
from fcm_jax.training.options import AblationOptions, TrainOptions
from fcm_jax.training.run import train

log = logging.getLogger(__name__)

_DECAY_AT = 0.8
_CHECKPOINT_EVERY = WATCH_STEPS - 100  # so that a run which collapses has one to score


def ablate(options: AblationOptions) -> Path:
    """Trains and scores whatever is not done yet, and returns the report's path."""
    data = default_source() if options.data is None else options.data
    scenes = open_scenes(data, views=1, read=options.read, synthesis=options.synthetic)
    synthetic = scenes.source.kind == "synthetic"
    available = 9 if synthetic else min(most_views(scene.grid) for scene in scenes.scenes)
    variants = dict(_variants(options, available))
    if unknown := sorted(set(options.only) - variants.keys()):
        raise InputError(f"--only {unknown[0]}: for this data, choose from {' '.join(variants)}.")

    variants = {name: v for name, v in variants.items() if name in options.only or not options.only}
    _check_models(variants.values(), options.patch_size)

    results, failed = [], []
    for seed in options.seeds:
        for name, settings in variants.items():
            log.info(f"\n== {name}, seed {seed}")
            run = TrainOptions(
                options.workdir / name / f"seed-{seed}",
                data,
                patch_size=options.patch_size,
                batch_size=options.batch_size,
                steps=options.steps,
                decay_every=max(1, round(_DECAY_AT * options.steps)),
                checkpoint_every=_CHECKPOINT_EVERY,
                seed=seed,
                read=options.read,
                synthetic=options.synthetic,
                **settings,
            )
            _check_budget(run)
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
            metrics = _scores(run.workdir)
            results.append(Result(name, settings["views"], settings.get("layers"), seed, metrics))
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
        if stored["step"] == load_model(run).step:
            return stored
    return evaluate(EvalOptions(run, out=out)).metrics


def _check_models(variants: Iterable[dict[str, Any]], patch_size: int) -> None:
    """Finds a wrong patch size or a missing backbone now, and not hours later."""
    for settings in variants:
        ModelConfig(layers=settings.get("layers", ModelConfig.layers), patch_size=patch_size)
        if (backbone := settings.get("backbone", "none")) != "none":
            build_model(ModelConfig(settings["model"], patch_size=patch_size, backbone=backbone), 2)
            find_weights(backbone)


def _check_budget(run: TrainOptions) -> None:
    if (earlier := RunFolder(run.workdir).config()) and earlier.length.steps != run.steps:
        raise InputError(
            f"{run.workdir} was given {earlier.length.steps} steps. Since the learning rate "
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
