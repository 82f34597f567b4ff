import jax
import pytest

from fcm_jax.cli import gpus, process, train
from fcm_jax.errors import InputError
from tests.toys import fcm

SLURM = {"SLURM_STEP_TASKS_PER_NODE": "2(x3),1", "SLURM_LOCALID": "1", "SLURM_NODEID": "2"}
OWN_TWO = SLURM | {"CUDA_VISIBLE_DEVICES": "0,1"}
MPI = {"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "OMPI_COMM_WORLD_LOCAL_RANK": "0"}
SECOND = {"processes": 2, "process_id": 1}


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ({"coordinator": "auto"}, SLURM, [2, 3]),
        (
            {"coordinator": "auto"},
            SLURM | {"SLURM_NODEID": "3", "SLURM_LOCALID": "0"},
            [0, 1, 2, 3],
        ),
        ({"coordinator": "auto"}, SLURM | {"CUDA_VISIBLE_DEVICES": "3"}, [0]),
        ({"coordinator": "auto"}, OWN_TWO | {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        ({"coordinator": "auto"}, OWN_TWO | {"SLURM_GPUS_PER_TASK": "a100:2"}, [0, 1]),
        ({"coordinator": "auto"}, OWN_TWO | {"SLURM_TRES_PER_TASK": "gres/gpu=2,cpu=4"}, [0, 1]),
        ({"coordinator": "auto"}, OWN_TWO | {"SLURM_TRES_PER_TASK": "cpu=4"}, [1]),
        ({"coordinator": "auto"}, SLURM | {"SLURM_GPUS_PER_TASK": "2"}, [2, 3]),  # --gpu-bind=none
        ({"coordinator": "auto"}, MPI, [0, 1, 2, 3]),
        ({"coordinator": "auto"}, MPI | {"JAX_LOCAL_DEVICE_IDS": "1,2"}, [1, 2]),
        ({"coordinator": "localhost:1", **SECOND}, {}, [2, 3]),
        ({"coordinator": "host0:1", **SECOND}, {}, None),
        ({"coordinator": "host0:1", "gpus": (1,), **SECOND}, {}, [1]),
    ],
)
def test_processes_share_a_hosts_four_gpus(flags, env, expected, tmp_path, monkeypatch):
    for name in ("nvidia0", "nvidia1", "nvidia2", "nvidia3", "nvidiactl"):
        (tmp_path / name).touch()
    calls = []

    def initialize(address=None, count=None, me=None, local_device_ids=None, **_):
        calls.append(local_device_ids)

    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)
    monkeypatch.setattr("os.environ", env)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    train._join_hosts(train.Arguments(tmp_path, **flags))
    assert calls == [expected]


@pytest.mark.parametrize(("flags", "kept"), [([], True), (["--coordinator", "auto"], False)])
def test_only_a_process_on_its_own_keeps_compiled_programs(flags, kept, tmp_path, monkeypatch):
    def stop(_):
        raise InputError("far enough")

    calls = []
    monkeypatch.setattr(process, "keep_compiled_programs", lambda: calls.append(1))
    monkeypatch.setattr(train, "_join_hosts", stop)
    assert fcm("train", "--workdir", tmp_path, *flags) == 1
    assert bool(calls) == kept
