"""`fcm COMMAND`: finds the command, and turns what users can mend into a short message."""

import contextlib
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from fcm_jax import storage
from fcm_jax.errors import InputError, describe_error

# Each is a module here with `main(argv) -> int`, imported only when it runs.
COMMANDS = {
    "predict": "write a material map for light fields, photographs or videos",
    "inspect": "show how a light field or a data folder is read",
    "paint": "teach your own classes with a brush, in the browser",
    "views": "write the central views of a data folder, for labelling",
    "train": "train a patch classifier or a dense model",
    "eval": "score a trained model and write a report",
    "export": "write a model as one ONNX or JAX file",
    "probe": "fit linear SVMs on pretrained features",
    "synth": "render labelled synthetic light fields",
    "ablate": "compare view counts, depths and models over several seeds",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(_usage())
        return 0
    if command not in COMMANDS:
        print(f"fcm: there is no command {command!r}.\n\n{_usage()}", file=sys.stderr)
        return 2
    _print_notes()
    previous = signal.signal(signal.SIGINT, _leave_at_once)
    try:
        return importlib.import_module(f"fcm_jax.cli.{command}").main(rest)
    except (InputError, OSError) as error:
        print(f"fcm {command}: {describe_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGINT, previous)


def _leave_at_once(*_: object) -> None:
    """A KeyboardInterrupt would be swallowed by JAX's imports and by its garbage collection."""
    storage.remove_unfinished()
    with contextlib.suppress(RuntimeError, OSError):  # the signal may have cut into a print
        sys.stdout.flush()
    os._exit(130)


def _usage() -> str:
    commands = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: fcm COMMAND [OPTIONS]\n\nTells what things are made of, from a light field.\n\n"
        f"{commands}\n\n`fcm COMMAND --help` lists a command's options."
    )


def _print_notes() -> None:
    """The library logs what users should know; on the command line that is the output."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may lie outside the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("fcm_jax")
    logger.handlers = [logging.StreamHandler(sys.stdout)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
