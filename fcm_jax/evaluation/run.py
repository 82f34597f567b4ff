"""One evaluation, from a checkpoint to `metrics.json` and `report.html`."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fcm_jax import cache, storage
from fcm_jax.data.scenes import SceneSet, Source
from fcm_jax.data.sources import open_scenes, open_views_or_centres
from fcm_jax.errors import InputError
from fcm_jax.evaluation.given_maps import GivenMaps
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.evaluation.scoring import Counts, predicted_maps, score_maps, score_patches
from fcm_jax.evaluation.selection import Selection, select, select_for
from fcm_jax.evaluation.summary import summarise
from fcm_jax.inference.loading import open_model
from fcm_jax.inference.predictor import disparity_note
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.inference.word_model import WordModel
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.reporting import publication
from fcm_jax.reporting.evaluation_report import FILES, write_report
from fcm_jax.runs.progress import LogLine
from fcm_jax.runs.stored import StoredModel

log = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    report: Path


def evaluate(options: EvalOptions) -> Evaluation:
    if options.maps:
        return _evaluate_maps(options, options.maps.expanduser())
    model, scenes = _open(options)
    log.info(f"Data: {scenes.source.description}")
    selection = select(model, scenes, options.split)
    out = _claim(options.out or _default_folder(options, model, scenes.source))

    run = model if isinstance(model, TrainedRun) else None
    task = options.task or (run.stored.config.model.task if run else "segment")
    if run and task == "patch":
        counts = score_patches(run.network, model.classes, selection, options.center_only)
    else:
        cells = run.network.for_maps(options.convert).cells if run else model.cells
        maps = predicted_maps(cells, model.classes, selection, options.center_only, options.refine)
        counts = score_maps(maps, model.classes, selection)

    about = model.about | {"task": task, "split": options.split if options.checkpoint else "all"}
    about |= {"center_only": options.center_only, "settings": _settings(options)}
    notes = [*selection.notes, *_remarks(options, model, selection), *model.notes]
    return _write(
        out, selection, model.classes, counts, about, notes, run.stored.history if run else ()
    )


def _evaluate_maps(options: EvalOptions, folder: Path) -> Evaluation:
    scenes = _open_given_data(options)
    out = _claim(options.out or _own_folder("maps", scenes.source, str(folder.resolve())))
    maps = GivenMaps(folder, scenes)
    selection = select_for(scenes.classes, scenes, maps.files, maps.notes)
    counts = score_maps(lambda index: (maps.labels(index), None), maps.classes, selection)
    about = {"model": f"the maps in {folder}", "task": "segment", "split": "all"}
    return _write(out, selection, maps.classes, counts, about, selection.notes)


def _open(options: EvalOptions) -> tuple[TrainedModel, SceneSet]:
    """A run says how the data is read, and the data says what the words of `--words` are."""
    if options.checkpoint:
        model = open_model(options, cache.Cache())
        if isinstance(model, TrainedRun):
            return model, _open_runs_data(options, model.stored)
        return model, _open_given_data(options)
    scenes = _open_given_data(options)
    classes = options.classes or {name: name for name in scenes.classes}
    return WordModel(classes, cache.Cache(), options.detail, options.precision), scenes


def _open_given_data(options: EvalOptions) -> SceneSet:
    options.check_without_run()
    return open_scenes(options.data, views=1, read=options.read)


def _open_runs_data(options: EvalOptions, stored: StoredModel) -> SceneSet:
    config = stored.config
    if options.task == "patch" and config.model.task == "segment":
        raise InputError(f"{options.checkpoint} is a dense model. Leave out --task patch.")
    if stored.is_shipped and not (options.data and options.out):
        raise InputError("the shipped model has no data or run folder. Give --data and --out.")
    data = options.data or config.data.locations
    gone = [name for name in data if Path(name).is_absolute() and not Path(name).exists()]
    if gone and not options.data:
        read = vars(config.data.read).items()
        flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in read if value)
        raise InputError(f"the run's data is no longer at {gone[0]}. Give --data FOLDER{flags}.")
    return (open_views_or_centres if config.model.angular_stream else open_scenes)(
        data,
        views=config.model.views,
        whole_grid=config.model.whole_grid,
        read=config.data.reading(data, options.read),
        synthesis=config.data.synthesis,
    )


def _claim(out: Path) -> Path:
    out = out.expanduser()
    publication.claim(out, FILES, "trained_on")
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
        raise InputError(
            f"the {about['split']} scenes of {source.location} hold nothing to score: no labelled "
            "pixels, or no patch that is mostly one of the model's classes. Try --split all, or "
            "--task segment."
        )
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


def _default_folder(options: EvalOptions, model: TrainedModel, source: Source) -> Path:
    """In a run, `eval` for its test scores, with a word for each way in which these differ."""
    if not isinstance(model, TrainedRun):
        if not options.checkpoint:
            return _own_folder("words", source, _settings(options))
        subject = str(options.checkpoint.resolve()), options.split, _settings(options)
        return _own_folder("probe", source, subject)
    stored, config = model.stored, model.stored.config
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
    applying = (word for word, applies in words.items() if applies)
    return stored.run_folder / "-".join(["eval", *applying])


def _settings(options: EvalOptions) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("classes", "detail", "precision", "refine")}


def _own_folder(kind: str, source: Source, subject: object) -> Path:
    return Path(f"eval-{kind}-{cache.digest(subject)[:6]}-{_data_name(source)}")


def _data_name(source: Source) -> str:
    return f"{Path(source.locations[0]).name[:60]}-{source.fingerprint[:6]}"


def _remarks(options: EvalOptions, model: TrainedModel, selection: Selection) -> list[str]:
    remarks = []
    if options.center_only:
        remarks.append("Every view was replaced by the central one.")
    if not options.refine:
        remarks.append("Edges were not refined.")
    if selection.scenes.views_per_side < model.views:
        remarks.append("The model was taught with views, and could read only the central one here.")
    elif model.views > 1:
        ranges = (selection.scenes.scenes[index].disparity for index in selection.indices)
        far = [note for bounds in ranges if (note := disparity_note(bounds, model.disparity))]
        if far:
            remarks.append(f"In {len(far)} of the scenes, such as this one: {far[0]}")
    return remarks
