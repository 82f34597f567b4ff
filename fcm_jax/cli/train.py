"""`fcm train`."""

import dataclasses
import os
import re

import tyro

from fcm_jax.cli import gpus, process
from fcm_jax.errors import InputError
from fcm_jax.training.options import TrainOptions


@dataclasses.dataclass(frozen=True)
class Arguments(TrainOptions):
    """Trains a model. The same command run again resumes it."""

    coordinator: str | None = None
    """To train on several hosts: HOST:PORT of process 0, or auto under Slurm, MPI or on TPUs."""
    processes: int | None = None
    """How many processes train together."""
    process_id: int | None = None
    """Which of them this one is, from 0."""
    gpus: tuple[int, ...] = ()
    """This process's GPUs. Unset: an equal share under Slurm, MPI or on loopback, else all."""


def main(argv: list[str]) -> int:
    arguments = tyro.cli(Arguments, args=argv, prog="fcm train")
    process.tune_for_training(alone=arguments.coordinator is None)
    _join_hosts(arguments)
    from fcm_jax.training.resolve import train

    outcome = train(arguments)
    return 128 + outcome.stopped_by if outcome.stopped_by else 0


def _join_hosts(arguments: Arguments) -> None:
    import jax

    address, count, me = arguments.coordinator, arguments.processes, arguments.process_id
    if (address, count, me) == (None, None, None):
        if arguments.gpus:
            raise InputError("--gpus goes with --coordinator. Set CUDA_VISIBLE_DEVICES instead.")
        return
    stated = os.environ.get("JAX_LOCAL_DEVICE_IDS", "").replace(",", " ").split()
    own = list(arguments.gpus) or list(map(int, stated))
    # JAX's own service would take SIGTERM, which here means "save and leave".
    jax.config.update("jax_enable_preemption_service", False)
    if address == "auto":
        try:
            jax.distributed.initialize(local_device_ids=own or gpus.share_in_cluster())
        except ValueError as error:
            raise InputError(f"no cluster was found ({error}). Give HOST:PORT.") from error
    elif address and re.fullmatch(r".+:\d+", address) and me is not None and 0 <= me < (count or 0):
        # JAX listens on every interface, which processes on one machine have no need of.
        bind = address if address.startswith(("127.", "localhost:")) else None
        devices = own or (gpus.share(me, count or 1) if bind else None)
        jax.distributed.initialize(
            address,
            count,
            me,
            devices,
            cluster_detection_method="deactivate",
            coordinator_bind_address=bind,
        )
    else:
        raise InputError(
            "training on several hosts takes --coordinator HOST:PORT, --processes N and a "
            "--process-id from 0 to N - 1."
        )
