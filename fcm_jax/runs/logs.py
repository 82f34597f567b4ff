"""`metrics.jsonl` and TensorBoard's events. Both are copies of the history in the checkpoints."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from fcm_jax import storage
from fcm_jax.runs.progress import LogLine

METRICS = "metrics.jsonl"
_SUFFIX = ".fcm"


class Logs:
    """Starts both logs afresh from a history, which drops whatever a killed run wrote past it."""

    def __init__(self, folder: Path, history: Sequence[LogLine]) -> None:
        # Imported late: it loads PyTorch if that is installed, which would slow every command.
        from tensorboardX.event_file_writer import EventsWriter

        self._metrics = folder / METRICS
        storage.write_text(self._metrics, "".join(json.dumps(line) + "\n" for line in history))
        for old in folder.glob(f"events.out.tfevents.*{_SUFFIX}"):
            old.unlink()
        # Not `SummaryWriter`, whose thread would hide a full disk from the run.
        self._events = EventsWriter(str(folder / "events"), _SUFFIX)
        for line in history:
            self._write_scalars(line)

    def append(self, line: LogLine) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        self._write_scalars(line)

    def close(self) -> None:
        self._events.close()

    def _write_scalars(self, line: LogLine) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.summary import scalar

        for name in line.keys() - {"step"}:
            summary = scalar(name, line[name])
            self._events.write_event(
                Event(wall_time=time.time(), step=line["step"], summary=summary)
            )
        self._events.flush()
