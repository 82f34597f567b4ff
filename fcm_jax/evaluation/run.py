"""One evaluation, from a checkpoint to `metrics.json` and `report.html`."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fcm_jax import cache, storage
from fcm_jax.data.scenes import SceneSet, Source
from fcm_jax.data.sources import open_scenes
from fcm_jax.errors import InputError
from fcm_jax.evaluation.given_maps import GivenMaps
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.evaluation.scoring import Counts, predicted_maps, score_maps, score_patches
from fcm_jax.evaluation.selection import Selection, select, select_for
from fcm_jax.evaluation.summary import summarise
from fcm_jax.inference.predictor import disparity_note
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.inference.word_model import WordModel
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.models.building import count_parameters
from fcm_jax.models.spec import load_plugins
from fcm_jax.reporting import publication
from fcm_jax.reporting.evaluation_report import BESIDE_THE_REPORT, write_report
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.progress import LogLine
from fcm_jax.runs.stored import StoredModel, read_model

log = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    report: Path


def evaluate(options: EvalOptions) -> Evaluation:
    load_plugins(options.plugin)
    if options.maps:
        return _evaluate_maps(options, options.maps.expanduser())
    if options.checkpoint:
        return _evaluate_run(options, options.checkpoint)
    return _evaluate_words(options)


def _evaluate_words(options: EvalOptions) -> Evaluation:
    scenes = open_scenes(options.data, views=1, read=options.read)
    settings = {
        name: getattr(options, name) for name in ("classes", "detail", "precision", "refine")
    }
    out = _claim(options.out or _own_folder("words", scenes.source, settings))
    classes = options.classes or {name: name for name in scenes.classes}
    model = WordModel(classes, cache.Cache(), options.detail, options.precision)
    selection = select_for(model.classes, scenes, range(len(scenes.scenes)), model.notes)
    maps = predicted_maps(model.cells, model.classes, selection, refine=options.refine)
    counts = score_maps(maps, model.classes, selection)
    about = {"model": "words", "words": model.words, "trained_on": "nothing"}
    about |= {"task": "segment", "split": "all", "settings": settings}
    return _write(out, selection, model.classes, counts, about, selection.notes)


def _evaluate_maps(options: EvalOptions, folder: Path) -> Evaluation:
    scenes = open_scenes(options.data, views=1, read=options.read)
    out = _claim(options.out or _own_folder("maps", scenes.source, str(folder.resolve())))
    maps = GivenMaps(folder, scenes)
    selection = select_for(maps.classes, scenes, maps.files, maps.notes)
    counts = score_maps(lambda index: (maps.labels(index), None), maps.classes, selection)
    about = {"model": f"the maps in {folder}", "task": "segment", "split": "all"}
    return _write(out, selection, maps.classes, counts, about, selection.notes)


def _evaluate_run(options: EvalOptions, checkpoint: Path) -> Evaluation:
    stored = read_model(checkpoint)
    model = TrainedRun(stored, cache.Cache(), options.detail, options.precision)
    config, task = stored.config, options.task or stored.config.model.task
    if task == "patch" and config.model.task == "segment":
        raise InputError(f"{checkpoint} is a dense model. Leave out --task patch.")
    if stored.is_shipped and not (options.data and options.out):
        raise InputError("the shipped model has no data or run folder. Give --data and --out.")
    scenes = _open(options, config)
    log.info(f"Data: {scenes.source.description}")
    selection = select(model, scenes, options.split)
    out = _claim(options.out or stored.run_folder / _folder_name(options, stored, scenes))

    if task == "patch":
        counts = score_patches(model.network, config.classes, selection, options.center_only)
    else:
        cells = model.network.for_maps(options.convert).cells
        maps = predicted_maps(cells, config.classes, selection, options.center_only, options.refine)
        counts = score_maps(maps, config.classes, selection)
    if not len(counts.per_scene):
        raise InputError(
            f"the {options.split} scenes of {scenes.source.location} hold nothing to score: no "
            f"labelled pixels, or no patch of {config.model.patch_size} px that is mostly one of "
            "the model's classes. Try --split all, or --task segment."
        )

    notes = [*selection.notes, *_remarks(options, config, scenes, selection.indices)]
    notes += model.notes
    about = {
        "trained_on": config.data.description,
        "model": config.model.describe(),
        "task": task,
        "split": options.split,
        "step": stored.step,
        "parameters": count_parameters(stored.params),
        "center_only": options.center_only,
    }
    return _write(out, selection, config.classes, counts, about, notes, stored.history)


def _claim(out: Path) -> Path:
    out = out.expanduser()
    storage.refuse_foreign(out / "metrics.json", '"trained_on":')
    storage.refuse_foreign(out / "report.html", "<dt>Trained on</dt>")
    publication.refuse_foreign(out, BESIDE_THE_REPORT)
    return out


def _write(
    out: Path,
    selection: Selection,
    classes: tuple[str, ...],
    counts: Counts,
    about: dict[str, Any],
    notes: Sequence[str],
    history: Sequence[LogLine] = (),
) -> Evaluation:
    source, task = selection.scenes.source, about["task"]
    if not len(counts.per_scene):
        raise InputError(f"the scenes of {source.location} have no labelled pixels to score.")
    metrics = {
        "data": source.description,
        **dict.fromkeys(["trained_on", "step", "parameters"]),
        **about,
        **summarise(task, classes if task == "patch" else (OTHER_NAME, *classes), counts.per_scene),
        **counts.more_scores,
        "seen_scenes": selection.seen,
        "notes": list(notes),
    }
    out.mkdir(parents=True, exist_ok=True)
    storage.write_text(out / "metrics.json", json.dumps(metrics, indent=1) + "\n")
    report = out / "report.html"
    write_report(report, metrics, counts.examples, history, paper_dataset=source.is_paper_dataset)
    return Evaluation(metrics, report)


def _folder_name(options: EvalOptions, stored: StoredModel, scenes: SceneSet) -> str:
    """`eval` for the run's test scores, with a word for each way in which these differ."""
    source, config = scenes.source, stored.config
    is_step = (
        Path(options.checkpoint or "").expanduser().resolve() == stored.folder != stored.run_folder
    )
    other_data = source.fingerprint != config.data.fingerprint
    words = {
        _data_name(source): other_data,
        f"step-{stored.step}": is_step,
        options.split: options.split != "test",
        str(options.task): options.task not in (None, config.model.task),
        "converted" if options.convert else "slid": options.convert is not None,
        f"detail-{options.detail}": options.detail is not None,
        str(options.precision): options.precision not in (None, config.recipe.precision),
        "center-only": options.center_only,
        "no-refine": not options.refine,
    }
    return "-".join(["eval", *(word for word, applies in words.items() if applies)])


def _own_folder(kind: str, source: Source, subject: object) -> Path:
    return Path(f"eval-{kind}-{cache.digest(subject)[:6]}-{_data_name(source)}")


def _data_name(source: Source) -> str:
    return f"{Path(source.locations[0]).name[:60]}-{source.fingerprint[:6]}"


def _open(options: EvalOptions, config: RunConfig) -> SceneSet:
    data = options.data or config.data.locations
    gone = [name for name in data if Path(name).is_absolute() and not Path(name).exists()]
    if gone and not options.data:
        read = vars(config.data.read).items()
        flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in read if value)
        raise InputError(f"the run's data is no longer at {gone[0]}. Give --data FOLDER{flags}.")
    return open_scenes(
        data,
        views=config.model.views,
        whole_grid=config.model.whole_grid,
        read=config.data.reading(data, options.read),
        synthesis=config.data.synthesis,
    )


def _remarks(
    options: EvalOptions, config: RunConfig, scenes: SceneSet, indices: tuple[int, ...]
) -> list[str]:
    remarks = []
    if options.center_only:
        remarks.append("Every view was replaced by the central one.")
    if not options.refine:
        remarks.append("Edges were not refined.")
    if config.model.views > 1:
        ranges = (scenes.scenes[index].disparity for index in indices)
        far = [note for bounds in ranges if (note := disparity_note(bounds, config.data.disparity))]
        if far:
            remarks.append(f"In {len(far)} of the scenes, such as this one: {far[0]}")
    return remarks
