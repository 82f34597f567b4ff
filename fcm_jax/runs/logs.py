"""`metrics.jsonl` and TensorBoard's events. Both are copies of the history in the checkpoints."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from fcm_jax import storage
from fcm_jax.runs.progress import LogLine

METRICS = "metrics.jsonl"
_EVENTS = "events.out.tfevents.{}.fcm"


class Logs:
    """Starts both logs afresh from a history, which drops whatever a killed run wrote past it."""

    def __init__(self, folder: Path, history: Sequence[LogLine]) -> None:
        self._metrics = folder / METRICS
        storage.write_text(self._metrics, "".join(json.dumps(line) + "\n" for line in history))
        for old in folder.glob(_EVENTS.format("*")):
            old.unlink()
        self._events = RecordWriter((folder / _EVENTS.format(int(time.time()))).open("wb"))
        self._write(Event(file_version="brain.Event:2"))
        for line in history:
            self._write_scalars(line)

    def append(self, line: LogLine) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        self._write_scalars(line)

    def close(self) -> None:
        self._events.close()

    def _write_scalars(self, line: LogLine) -> None:
        values = [Summary.Value(tag=k, simple_value=v) for k, v in line.items() if k != "step"]
        self._write(Event(step=int(line["step"]), summary=Summary(value=values)))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
        self._events.flush()
