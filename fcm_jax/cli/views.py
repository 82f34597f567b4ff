"""`fcm views`."""

import dataclasses
from pathlib import Path

import tyro

from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.text import format_count


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Writes each scene's central view as a PNG, to label with LabelMe, CVAT or Label Studio."""

    data: tyro.conf.Positional[Path]
    """A folder of scenes."""
    out: Path
    """The folder to write to."""
    read: tyro.conf.OmitArgPrefixes[ReadOptions] = dataclasses.field(default_factory=ReadOptions)


def main(argv: list[str]) -> int:
    arguments = tyro.cli(Arguments, args=argv, prog="fcm views")
    from fcm_jax.data.views import write_central_views

    count = write_central_views(arguments.data, arguments.out, arguments.read)
    print(f"Wrote {format_count(count, 'central view')} to {arguments.out}.")
    print(f"Keep their names, and put the masks or JSON files in {arguments.data / 'labels'}.")
    return 0
