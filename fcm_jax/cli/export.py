"""`fcm export`."""

import tyro

from fcm_jax.export.options import ExportOptions


def main(argv: list[str]) -> int:
    options = tyro.cli(ExportOptions, args=argv, prog="fcm export")
    from fcm_jax.export.run import export

    agreement, out = export(options), options.out.expanduser()
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.0f} MB). On a sample photograph, {agreement}.")
    return 0
