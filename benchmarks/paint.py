"""Times `fcm paint` through its own requests, and compares its model with that of `train.py`.

python -m benchmarks.paint strokes PHOTOGRAPHS   a stroke's latency, with 1 and 50 painted pictures
python -m benchmarks.paint opening PHOTOGRAPHS   until the first map of a folder of 2,000
python -m benchmarks.paint gap TRAIN TEST        on the strokes of `benchmarks.scribbles`

Features go into the usual cache, so a second run is quicker.
"""

import argparse
import contextlib
import itertools
import json
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import requests

import fcm_jax
from benchmarks.scribbles import renamed_copy
from fcm_jax.cli import process
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.paint.server import serving


class Client:
    """Makes the page's requests."""

    def __init__(self, address: str) -> None:
        self.address, self.http = address, requests.Session()
        self.http.trust_env = False  # A proxy cannot reach loopback.

    def get(self, path: str, **options: Any) -> requests.Response:
        return self.http.get(self.address + path, **options)

    def act(self, action: str, /, **values: Any) -> Any:
        answer = self.http.post(f"{self.address}actions/{action}", json=values).json()
        if "error" in answer:
            raise ValueError(answer["error"])
        return answer["result"]

    def paint(self, index: int, name: str | None, points: list, width: int = 5) -> None:
        """With the class of this name, which is added if it is new. None erases."""
        spelt = self.act("name_class", name=name) if name else "(ignore)"
        values = {own: value for value, own in self.get("status").json()["table"]}
        self.act("paint", index=index, value=values[spelt], points=points, width=width)

    def map(self, index: int, query: str = "") -> dict[str, Any]:
        line, _, body = self.get(f"pictures/{index}/map{query}").content.partition(b"\n")
        about = json.loads(line)
        planes = np.frombuffer(body, np.uint8).reshape(3, *about["size"][::-1])
        return about | dict(zip(("labels", "confidence", "strokes"), planes, strict=True))

    def wait(self, pictures: int = 0) -> dict[str, Any]:
        """Until training has finished, and this many pictures have been read."""
        while True:
            status = self.get("status").json()
            if (
                status["training"] is None
                and len({*status["ready"], *status["problems"]}) >= pictures
            ):
                return status
            time.sleep(0.2)


@contextlib.contextmanager
def painting(folder: Path, start: Path | None = None) -> Iterator[Client]:
    with serving(folder, start, DataOptions()) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Client(f"http://127.0.0.1:{server.port}/")
        finally:
            server.shutdown()


def copies(source: Path, out: Path, count: int) -> Path:
    out.mkdir()
    for number, path in zip(range(count), itertools.cycle(sorted(source.rglob("*.jpg")))):
        shutil.copyfile(path, out / f"{number:04}.jpg")
    return out


def strokes(scratch: Path, start: Path | None, photographs: Path) -> None:
    rng = np.random.default_rng(0)

    def stroke(client: Client, index: int, name: str | None) -> tuple[float, float]:
        points, before = rng.integers(20, 300, (3, 2)).tolist(), np.array(clocks())
        client.paint(index, name, points, width=9)
        client.map(index)
        return tuple(clocks() - before)

    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time()

    with painting(copies(photographs, scratch / "pictures", 50), start) as client:
        client.wait(50)
        for painted in (1, 50):
            for index in range(1, painted):
                client.paint(index, "abcd"[index % 4], rng.integers(20, 300, (3, 2)).tolist())
            client.map(0)
            walls, cpus = zip(
                *(stroke(client, 0, name) for name in [*"abcd" * 3, None, "e"]), strict=True
            )
            began = time.perf_counter()
            client.wait()
            print(
                f"{painted} painted: a stroke's map takes {statistics.median(walls):.2f} s, at "
                f"worst {max(walls):.2f} s ({statistics.median(cpus):.2f} s of CPU). The final "
                f"model follows after {time.perf_counter() - began:.0f} s."
            )


def opening(scratch: Path, start: Path | None, photographs: Path) -> None:
    """The first folder loads and compiles the model. The two after it differ only in size."""
    for name, count in (("first", 1), ("small", 1), ("large", 2000)):
        folder, began = copies(photographs, scratch / name, count), time.perf_counter()
        with painting(folder, start) as client:
            assert len(client.get("folder").json()["names"]) == count
            client.get("pictures/0/view")
            shown = time.perf_counter() - began
            client.map(0)
            mapped = time.perf_counter() - began
        print(
            f"{name}, {count} pictures: the first after {shown:.1f} s, its map after {mapped:.1f} s"
        )


def gap(scratch: Path, start: Path | None, train: Path, test: Path) -> None:
    train, test = renamed_copy(train, scratch / "a", 30), renamed_copy(test, scratch / "b")
    with painting(train, start) as client:
        client.wait(30)
        runs = {"fcm paint": Path(client.act("save")), "train.py": scratch / "run"}
    fcm_jax.train(runs["train.py"], data=train, init_from=start or Path("shipped-small"))
    for name, run in runs.items():
        metrics, _ = fcm_jax.evaluate(run, data=test)
        accuracy, iou = metrics["pixel_accuracy_with_other"], metrics["mean_iou"]
        print(f"{name}: {accuracy:.1%} of pixels, mean IoU {iou:.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (strokes, opening, gap)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--init-from", type=Path)
    arguments = parser.parse_args()
    process.tune_for_training()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](Path(scratch), arguments.init_from, *arguments.folders)


if __name__ == "__main__":
    main()
