"""`fcm ablate`."""

import tyro

from fcm_jax.cli import process
from fcm_jax.training.options import AblationOptions


def main(argv: list[str]) -> int:
    options = tyro.cli(AblationOptions, args=argv, prog="fcm ablate")
    process.tune_for_training()
    from fcm_jax.training.ablation import ablate

    print(f"\nReport: {ablate(options)}")
    return 0
