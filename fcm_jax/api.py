"""`fcm train` and `fcm eval`, from Python."""

import os
import signal
from typing import Any

import cattrs

from fcm_jax.errors import InputError
from fcm_jax.evaluation import run as evaluation
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.training import resolve
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.run import TrainingOutcome


def train(workdir: str | os.PathLike[str], **options: Any) -> TrainingOutcome:
    """Trains or resumes a run. Options are the flags of `fcm train`, such as `batch_size=32`.

    `--synthetic.scenes 40` is `synthetic={"scenes": 40}`. Ctrl-C saves and is then raised.
    """
    outcome = resolve.train(_parse(TrainOptions, options | {"workdir": workdir}))
    if outcome.stopped_by:
        signal.raise_signal(outcome.stopped_by)
    return outcome


def evaluate(
    checkpoint: str | os.PathLike[str] | None = None, **options: Any
) -> evaluation.Evaluation:
    """Scores a run. Options are the flags of `fcm eval`. Returns `metrics` and `report`."""
    return evaluation.evaluate(_parse(EvalOptions, options | {"checkpoint": checkpoint}))


def _parse(kind: type[Any], options: dict[str, Any]) -> Any:
    options["read"] = {name: options.pop(name) for name in vars(DataOptions()) if name in options}
    for name in ("data", "plugin", *(["split"] if kind is TrainOptions else [])):  # one or several
        value = options.get(name) or ()
        options[name] = [value] if isinstance(value, str | os.PathLike) else value
    converter = cattrs.Converter(forbid_extra_keys=True)
    as_given = cattrs.override(struct_hook=lambda value, _: value)  # a string, a list or a dict
    try:
        return cattrs.gen.make_dict_structure_fn(kind, converter, classes=as_given)(options, kind)
    except cattrs.BaseValidationError as group:
        refusals = [str(error) for error in group.exceptions if isinstance(error, InputError)]
        raise InputError("; ".join(refusals or cattrs.transform_error(group))) from None
