"""`fcm probe`: linear SVMs on pretrained features."""

from typing import Any

import tyro

from fcm_jax.probe.options import ProbeOptions


def main(argv: list[str]) -> int:
    """Runs the probe and prints its table."""
    options = tyro.cli(ProbeOptions, args=argv, prog="fcm probe")
    from fcm_jax.probe.outputs import REPORT
    from fcm_jax.probe.pipeline import run_probe

    out, metrics = options.out.expanduser(), run_probe(options)
    _print_scores(metrics)
    print(f"Report: {out / REPORT}")
    print(f"Use it: fcm predict PICTURE --checkpoint {out} --out DIR")
    if metrics["examples"] and options.test is None:
        print("To fit a classifier on the held-out pictures too, add --test-share 0.")
    return 0


def _print_scores(metrics: dict[str, Any]) -> None:
    if not metrics["examples"]:
        print("No picture is held out, so there are no scores.")
        return
    classes = [
        [name, *(_percent(metrics[key].get(name)) for key in ("per_class", "per_class_accuracy"))]
        for name in metrics["classes"]
    ]
    methods = [
        [
            f"({row['row']}) {row['method']}" if row["row"] else row["method"],
            _percent(row["map"]),
            _percent(row["accuracy"]),
            f"{row['c']:g}",
        ]
        for row in metrics["rows"]
    ]
    if len(methods) == 1:
        _print_table([["class", "AP", "accuracy"], *classes])
    _print_table([["method", "mAP", "accuracy", "C"], *methods])
    print(f"\nAP is {metrics['ap_definition']}.")
    if len(methods) > 1:
        print(
            f"Saved row ({metrics['row']}), the best in cross-validation on the training pictures."
        )


def _print_table(rows: list[list[str]]) -> None:
    width = max(len(row[0]) for row in rows)
    print()
    for name, *cells in rows:
        print(name.ljust(width) + "".join(cell.rjust(10) for cell in cells))


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
