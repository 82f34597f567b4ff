"""`fcm predict`."""

import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from fcm_jax.cli import process
from fcm_jax.errors import InputError, describe_error
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.models.spec import load_plugins
from fcm_jax.options import Plugins

if TYPE_CHECKING:
    from fcm_jax.inference.prediction import Prediction


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Writes a material map, an overlay and a summary for each input."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Light fields or photographs: files, folders of views, or folders of scenes."""
    out: Path
    """The folder to write to."""
    checkpoint: Path | None = None
    """A run, one of its steps, or the output of `fcm probe`. Unset: the shipped model."""
    probabilities: bool = False
    """Also save each pixel's class probabilities."""
    features: bool = False
    """Also save the 256 features of each cell."""
    refine: bool = True
    """Make edges follow the central view."""
    detail: int | None = None
    """Cells along the longer side, up to 96. Unset: 24, 32 or 48, by the picture's size."""
    plugin: Plugins = ()
    read: tyro.conf.OmitArgPrefixes[ReadOptions] = dataclasses.field(default_factory=ReadOptions)


def main(argv: list[str]) -> int:
    arguments = tyro.cli(Arguments, args=argv, prog="fcm predict")
    if not arguments.inputs:
        raise InputError("name at least one file or folder.")
    process.keep_compiled_programs()
    from fcm_jax.inference import files
    from fcm_jax.inference.predictor import Predictor

    load_plugins(arguments.plugin)
    failures, sources = 0, []
    for path in arguments.inputs:
        try:
            sources += files.expand(path, arguments.read)
        except (InputError, OSError) as error:
            failures += _report(describe_error(error))
    predictor = Predictor.load(arguments.checkpoint, detail=arguments.detail)
    if arguments.features and not predictor.model.has_features:
        raise InputError("a classifier of `fcm probe` has no such features. Leave out --features.")
    for note in predictor.model.notes:
        print(note)

    if arguments.out.is_file():
        raise InputError(f"--out {arguments.out} is a file. Give a folder.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    jobs, done = files.plan_jobs(sources, arguments.out), 0
    for job in jobs:
        try:
            prediction = predictor.predict(
                job.source, refine=arguments.refine, options=arguments.read
            )
            files.write_outputs(
                job, prediction, probabilities=arguments.probabilities, features=arguments.features
            )
        except (InputError, OSError) as error:
            failures += _report(describe_error(error))
            continue
        done += 1
        print(f"{job.stem}: {_describe(prediction)}; {job.file('.overlay.png')}")
        for note in prediction.notes[len(predictor.model.notes) :]:
            print(f"  {note}")
    if failures and done:
        _report(f"{failures} of {failures + done} inputs failed; the rest are in {arguments.out}.")
    return 1 if failures else 0


def _describe(prediction: "Prediction") -> str:
    """The main material, and then whatever else covers a tenth of the picture."""
    (main, shares) = prediction.material, prediction.shares
    names = dict.fromkeys([main, *(name for name in shares if shares[name] >= 0.1)])
    areas = ", ".join(f"{name} {shares[name]:.0%}" for name in names)
    return f"{areas} of the area; confidence {prediction.confidence:.2f}"


def _report(problem: str) -> int:
    print(f"fcm predict: {problem}", file=sys.stderr)
    return 1
