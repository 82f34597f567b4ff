"""Shares a host's GPUs among its processes.

Left to itself, JAX gives a process one GPU under Slurm or Open MPI, and all of them otherwise.
"""

import os
import re
from pathlib import Path

_DEVICES = Path("/dev")


def share(rank: int, processes: int, each: int | None = None) -> list[int] | None:
    """The GPUs of one of this host's processes, or None if it has none."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = _DEVICES.glob("nvidia[0-9]*") if visible is None else filter(None, visible.split(","))
    if not (count := len(list(found))):
        return None
    each = min(each or max(1, count // processes), count)
    return [(rank * each + index) % count for index in range(each)]


def share_in_cluster() -> list[int] | None:
    """By the place that Open MPI or Slurm has given this process on its host."""
    env = os.environ
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in env:
        return share(int(env["OMPI_COMM_WORLD_LOCAL_RANK"]), int(env["OMPI_COMM_WORLD_LOCAL_SIZE"]))
    if "SLURM_STEP_TASKS_PER_NODE" in env:
        # "2(x3),1" stands for three nodes of two tasks and one of a single task.
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", env["SLURM_STEP_TASKS_PER_NODE"])
        tasks = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
        # With --gpus-per-task, a task sees only its own GPUs, and must not share them again.
        asked = f"gpu:{env.get('SLURM_GPUS_PER_TASK')},{env.get('SLURM_TRES_PER_TASK')}"
        stated = re.search(r"gpu[^,]*[:=](\d+)(,|$)", asked)
        each = int(stated[1]) if stated else None
        return share(int(env["SLURM_LOCALID"]), tasks[int(env["SLURM_NODEID"])], each)
    return None
