"""Several hosts as one run. With a single process, everything here does nothing."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from fcm_jax.errors import InputError
from fcm_jax.runs.config import CONVERTER


def is_leader() -> bool:
    """Whether this is the one process that writes the run folder."""
    return jax.process_index() == 0


def any_host(flag: bool) -> bool:
    """Whether any host raised the flag. Every host must ask at the same point."""
    if jax.process_count() == 1:
        return flag
    return bool(np.any(multihost_utils.process_allgather(np.array(flag))))


def from_leader(arrays: Any) -> Any:
    """The leader's arrays, given a tree of the same shapes on every host."""
    if jax.process_count() == 1:
        return arrays
    return jax.device_get(multihost_utils.broadcast_one_to_all(arrays))


def record_from_leader(record: Any, kind: Any) -> Any:
    """The leader's value of the type `kind`, sent as JSON."""
    data = np.frombuffer(json.dumps(CONVERTER.unstructure(record, kind)).encode(), np.uint8)
    length = int(from_leader(np.array(len(data), np.int32)))
    text = from_leader(np.resize(data, length)).astype(np.uint8).tobytes()
    return CONVERTER.structure(json.loads(text), kind)


@contextlib.contextmanager
def fail_on_all_hosts() -> Iterator[None]:
    """If the block is refused on one host, all of them stop; none is left waiting."""
    try:
        yield
    except (InputError, OSError):
        any_host(True)
        raise
    if any_host(False):
        raise InputError("another host of this run has stopped; its output says why.")


@dataclasses.dataclass(frozen=True)
class BatchLayout:
    """How a batch is divided: in `rounds` of `size` examples to each device."""

    rounds: int
    size: int

    @classmethod
    def of(cls, batch_size: int, micro_batch_limit: int) -> "BatchLayout":
        per_device = -(-batch_size // jax.device_count())
        rounds = -(-per_device // micro_batch_limit)
        return cls(rounds, -(-per_device // rounds))

    def local_slots(self) -> np.ndarray:
        """This host's places in the batch, [round, device, example]. Late ones may be padding."""
        shape = (self.rounds, jax.process_count(), jax.local_device_count(), self.size)
        return np.arange(np.prod(shape)).reshape(shape)[:, jax.process_index()]
