"""Time per step and private memory of `fcm train` on 10 and on 100 full-size scenes. Linux only.

python -m benchmarks.scaling
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.fixtures import write_scenes

STEPS = 40


def measure(scratch: Path, scenes: int) -> tuple[float, float, float]:
    """Seconds a step from the tenth to the thirtieth, peak private GB, and GB of cache."""
    data, run = write_scenes(scratch / "scenes", scenes, classes=5), scratch / "run"
    command = [sys.executable, "-m", "fcm_jax", "train", "--workdir", run, "--data", data]
    command += ["--steps", str(STEPS), "--batch-size", "16"]
    environment = os.environ | {"FCM_CACHE": str(scratch / "cache")}
    peak, reached = 0, {}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(
                r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peak = max(peak, int(found[1]) * 1024)
            if (run / "metrics.jsonl").exists():
                lines = (run / "metrics.jsonl").read_text().count("\n")
                reached.setdefault(10 * lines, time.perf_counter())
            time.sleep(0.05)
    if process.returncode:
        sys.exit("training failed")
    cache = sum(path.stat().st_size for path in (scratch / "cache").rglob("*.views"))
    return (reached[30] - reached[10]) / 20, peak / 1e9, cache / 1e9


def main() -> None:
    rows = {}
    for scenes in (10, 100):
        with tempfile.TemporaryDirectory() as scratch:
            rows[scenes] = measure(Path(scratch), scenes)
    print("| scenes | seconds a step | peak private GB | cache GB |\n|---|---|---|---|")
    rows_and_ratio = rows | {"ratio": [b / a for a, b in zip(*rows.values(), strict=True)]}
    for name, row in rows_and_ratio.items():
        print(f"| {name} | " + " | ".join(f"{value:.2f}" for value in row) + " |")


if __name__ == "__main__":
    main()
