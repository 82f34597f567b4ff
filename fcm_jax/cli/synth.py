"""`fcm synth`: renders labelled synthetic light fields into a scene folder."""

import dataclasses
from pathlib import Path

import tyro

from fcm_jax.synthesis.config import SynthesisConfig


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Renders synthetic light fields and masks: image/<Class>/001.png, label/<Class>/001.png."""

    out: Path
    """A new or empty folder."""
    synthesis: tyro.conf.OmitArgPrefixes[SynthesisConfig]
    views: int = 7
    """Views per side, an odd number. 1 gives plain pictures."""


def main(argv: list[str]) -> int:
    """Runs the command and returns its exit status."""
    arguments = tyro.cli(Arguments, args=argv, prog="fcm synth")
    from fcm_jax.synthesis.export import write_scenes

    views, size = arguments.views, arguments.synthesis.size
    count = write_scenes(arguments.synthesis, views, arguments.out.expanduser())
    print(f"Wrote {count} synthetic scenes to {arguments.out}: {views}x{views} views of {size} px.")
    return 0
