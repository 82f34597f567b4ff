"""`fcm eval`."""

import tyro

from fcm_jax.cli import process
from fcm_jax.evaluation.options import EvalOptions
from fcm_jax.text import format_count


def main(argv: list[str]) -> int:
    options = tyro.cli(EvalOptions, args=argv, prog="fcm eval")
    process.keep_freed_memory()
    process.keep_compiled_programs()
    from fcm_jax.evaluation.run import evaluate
    from fcm_jax.reporting.evaluation_report import HEADLINES
    from fcm_jax.reporting.page import percent

    metrics, report = evaluate(options)
    for note in metrics["notes"]:
        print(note)
    unit = "patches" if metrics["task"] == "patch" else "pixels"
    scenes = format_count(metrics["scenes"], "scene")
    scores = ", ".join(
        f"{label}: {percent(metrics[key])}" for key, label in HEADLINES[metrics["task"]]
    )
    print(f"{scores} ({metrics['examples']:,} {unit} of {scenes}, {metrics['split']})")
    print(f"Report: {report}")
    return 0
