import jax
import pytest

from fcm_jax.cli import gpus, train

SLURM = {"SLURM_STEP_TASKS_PER_NODE": "2(x3),1", "SLURM_LOCALID": "1", "SLURM_NODEID": "2"}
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
