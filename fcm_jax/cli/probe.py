"""`fcm probe`: linear SVMs on pretrained features."""

import tyro

from fcm_jax.probe.options import ProbeOptions
from fcm_jax.text import Cell


def main(argv: list[str]) -> int:
    """Runs the probe and prints its tables."""
    options = tyro.cli(ProbeOptions, args=argv, prog="fcm probe")
    from fcm_jax.probe.outputs import REPORT
    from fcm_jax.probe.pipeline import run_probe
    from fcm_jax.reporting.probe_report import classes_table, methods_table

    out, metrics = options.out.expanduser(), run_probe(options)
    if metrics["examples"]:
        if len(metrics["rows"]) == 1:
            _print_table(classes_table(metrics))
        _print_table(methods_table(metrics))
        print(f"\nAP is {metrics['ap_definition']}.")
    else:
        print("No picture is held out, so there are no scores.")
    if len(metrics["rows"]) > 1:
        print(f"Saved row ({metrics['row']}), the best in cross-validation.")
    print(f"Report: {out / REPORT}")
    print(f"Use it: fcm predict PICTURE --checkpoint {out} --out DIR")
    if metrics["examples"] and options.test is None:
        print("To fit a classifier on the held-out pictures too, add --test-share 0.")
    return 0


def _print_table(rows: list[list[Cell]]) -> None:
    width = max(len(str(row[0])) for row in rows)
    print()
    for name, *cells in rows:
        line = f"{name:<{width}}"
        for cell, heading in zip(cells, rows[0][1:], strict=True):
            text = f"{cell:.1f}" if isinstance(cell, float) else "-" if cell is None else str(cell)
            line += text.rjust(max(len(str(heading)), 4) + 2)
        print(line)
