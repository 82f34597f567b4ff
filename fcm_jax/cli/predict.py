"""`fcm predict`."""

import dataclasses
import itertools
import sys
from pathlib import Path
from typing import Any

import tyro

from fcm_jax.cli import process
from fcm_jax.errors import InputError, describe_error
from fcm_jax.inference.options import ModelOptions
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.workers import prefetch


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arguments(ModelOptions):
    """Writes a material map, an overlay and a summary for each input."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Light fields, photographs or videos: files, folders of views, or folders of scenes."""
    out: Path
    """The folder to write to."""
    probabilities: bool = False
    """Also save each pixel's class probabilities."""
    features: bool = False
    """Also save the 256 features of each cell."""
    disparity: bool = False
    """Also save a light field's disparity, in pixels per view, and a picture of it."""
    all_views: bool = False
    """Also save the label map of every view of a light field."""
    center_only: bool = False
    """Make the map from the central view alone: no merging, and no edges from depth."""
    refine: bool = True
    """Make edges follow colour and depth."""
    read: tyro.conf.OmitArgPrefixes[ReadOptions] = dataclasses.field(default_factory=ReadOptions)


def main(argv: list[str]) -> int:
    arguments = tyro.cli(Arguments, args=argv, prog="fcm predict")
    if not arguments.inputs:
        raise InputError("name at least one file or folder.")
    needs_views = arguments.disparity or arguments.all_views
    if needs_views and arguments.center_only:
        raise InputError("--disparity and --all-views need all the views. Leave out --center-only.")
    process.keep_freed_memory()
    process.keep_compiled_programs()
    from fcm_jax.data.folders.decoders import shared_whites
    from fcm_jax.files.reading import white_note
    from fcm_jax.files.video import is_video
    from fcm_jax.inference import files
    from fcm_jax.inference.loading import open_model
    from fcm_jax.inference.predictor import Predictor
    from fcm_jax.inference.video.outputs import map_video
    from fcm_jax.runs import shipped

    failures, sources = 0, []
    for path in arguments.inputs:
        try:
            sources += files.expand(path, arguments.read)
        except (InputError, OSError) as error:
            failures += _report(describe_error(error))
    whites = shared_whites(sources, arguments.inputs, arguments.read)
    predictor = Predictor(open_model(arguments))
    if arguments.features and not predictor.model.has_features:
        raise InputError("only a run or the shipped model has such features. Leave out --features.")
    for note in predictor.model.notes:
        print(note)
    is_large = arguments.classes is None and arguments.checkpoint in (None, Path(shipped.DEFAULT))
    if is_large and any(map(is_video, sources)):
        print(f"For quicker video, pass --checkpoint {shipped.SMALL} --detail 16.")

    if arguments.out.is_file():
        raise InputError(f"--out {arguments.out} is a file. Give a folder.")
    arguments.out.mkdir(parents=True, exist_ok=True)

    names = "probabilities", "features", "disparity", "all_views"
    arrays = {name: getattr(arguments, name) for name in names}

    def make_map(planned: files.Job) -> list[str] | InputError | OSError:
        """The lines to print. Several run at once, so that files are read and written meanwhile."""
        try:
            with files.reserved(planned) as job:
                if is_video(job.source):
                    summary = map_video(job, predictor, refine=arguments.refine, **arrays)
                else:
                    white = whites.get(job.source, arguments.read.white_level)
                    found = predictor.predict(
                        job.source,
                        refine=arguments.refine,
                        center_only=arguments.center_only,
                        options=dataclasses.replace(arguments.read, white_level=white),
                    )
                    if job.source in whites:
                        note = white_note(whites[job.source])
                        found = dataclasses.replace(found, notes=(*found.notes, note))
                    summary = files.write_outputs(job, found, **arrays)
        except (InputError, OSError) as error:
            return error
        if needs_views and (is_video(job.source) or found.disparity is None):
            why = summary["views_used"] or "it has one view"
            return InputError(
                f"{job.source} has a map, but no disparity: {why}. --disparity and --all-views "
                "need 3x3 views or more, stored row by row."
            )
        drawn = job.file(".overlay.mp4" if is_video(job.source) else ".overlay.png")
        notes = (f"  {note}" for note in summary["notes"][len(predictor.model.notes) :])
        views = [f"  Views: {summary['views_used']}."] if summary["views_used"] else []
        return [f"{job.stem}: {_describe(summary)}; {drawn}", *views, *notes]

    done, jobs = 0, files.plan_jobs(sources, arguments.out)
    of_pictures = prefetch(make_map, (job for job in jobs if not is_video(job.source)))
    of_videos = (make_map(job) for job in jobs if is_video(job.source))  # each has its own threads
    for result in itertools.chain(of_pictures, of_videos):
        if isinstance(result, list):
            done += 1
            print(*result, sep="\n", flush=True)
        else:
            failures += _report(describe_error(result))
    if failures and done:
        _report(f"{failures} of {failures + done} inputs failed; the rest are in {arguments.out}.")
    return 1 if failures else 0


def _describe(summary: dict[str, Any]) -> str:
    """The main material, and then whatever else covers a tenth of the picture."""
    main, shares = summary["material"], summary["shares"]
    names = dict.fromkeys([main, *(name for name in shares if shares[name] >= 0.1)])
    areas = ", ".join(f"{name} {shares[name]:.0%}" for name in names)
    return f"{areas} of the area; confidence {summary['confidence']:.2f}"


def _report(problem: str) -> int:
    print(f"fcm predict: {problem}", file=sys.stderr)
    return 1
