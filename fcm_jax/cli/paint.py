"""`fcm paint`."""

import dataclasses
import importlib.util
import threading
import webbrowser
from pathlib import Path

import tyro

from fcm_jax.cli import process
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Opens a page on which your strokes teach the model your own classes."""

    folder: tyro.conf.Positional[Path]
    """Photographs or light fields. Strokes are saved there, as labels/ and classes.csv."""
    init_from: Path | None = None
    """The segmenter to start from. Unset: shipped-small on a CPU, else shipped."""
    port: int = 0
    """Unset: any that is free."""
    browser: bool = True
    """Open the page in the default browser."""
    read: tyro.conf.OmitArgPrefixes[DataOptions] = dataclasses.field(default_factory=DataOptions)


def main(argv: list[str]) -> int:
    arguments = tyro.cli(Arguments, args=argv, prog="fcm paint")
    if not importlib.util.find_spec("flask"):
        raise InputError("it needs Flask. In the project's folder, run: pip install '.[paint]'")
    if not 0 <= arguments.port < 2**16:
        raise InputError(f"--port is {arguments.port}; it must be from 1 to 65535.")
    process.tune_for_training()
    from fcm_jax.paint.server import serving

    with serving(arguments.folder, arguments.init_from, arguments.read, arguments.port) as server:
        address = f"http://127.0.0.1:{server.port}/"
        print(f"Painting at {address} until Ctrl+C. Each stroke is saved at once.", flush=True)
        if arguments.browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
    return 0
