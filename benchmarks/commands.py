"""The time and peak memory of every command, on a small and a large input, with warm caches.

    python -m benchmarks.commands [--only predict]

The last row, if transformers is installed, is a minimal PyTorch script that loads the shipped
model's backbone and runs it once on the small photograph.
"""

import argparse
import importlib.util
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FCM = f"{shlex.quote(sys.executable)} -m fcm_jax"
TINY = "--patch-size 16 --layers 2"
PROBE = "probe --backbone resnet-18 --out {out}"
COMMANDS = {
    "predict, a photograph of 640x427": "predict photos/0.jpg --out {out}",
    "predict, 12 photographs of 12 sizes": "predict photos --out {out}",
    "predict, a photograph of 48 MP": "predict large.jpg --out {out}",
    "predict, a Lytro scene": "predict lytro.png --out {out}",
    "inspect, a Lytro scene": "inspect lytro.png --out {out}",
    "inspect, 2,000 scenes": "inspect tiny",
    "views, 12 Lytro scenes": "views scenes --out {out}",
    "views, 2,000 scenes": "views tiny --out {out}",
    "synth, 12 photographs": "synth --out {out} --scenes 1 --views 1",
    "synth, 48 scenes of 7x7 views": "synth --out {out} --scenes 4",
    "train, 20 steps on 2,000 scenes": f"train --workdir {{out}} --data tiny {TINY} --steps 20",
    "eval, 2,000 scenes of 200 classes": "eval --checkpoint {run} --split all",
    "train, 20 steps of the paper's size": "train --workdir {out} --data scenes --steps 20",
    "eval, 12 Lytro scenes": "eval --checkpoint {run} --split all",
    "predict, a Lytro scene with that FCM": "predict lytro.png --checkpoint {run} --out {out}",
    "probe, 12 pictures": f"{PROBE} --train scenes",
    "probe, 400 pictures": f"{PROBE} --train tiny --shots 1 --test-share 0.1",
    "ablate, 3 runs of 5 steps": "ablate --workdir {out} --data scenes --only fcm --steps 5",
}
PYTORCH = """
import numpy, torch
from PIL import Image
from transformers import Dinov2WithRegistersModel
model = Dinov2WithRegistersModel.from_pretrained({!r}, revision={!r})
pixels = numpy.array(Image.open("photos/0.jpg").resize((448, 308)))
with torch.inference_mode():
    model(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
"""


def write_inputs(folder: Path) -> None:
    """In a process of its own, since Linux counts a parent's memory in its child's peak."""
    import cv2
    import einops
    from sklearn.datasets import load_sample_image

    from benchmarks.fixtures import drifting_texture, write_scenes
    from fcm_jax.pretrained.backbones import BACKBONES

    def save(name: str, picture: object) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), picture)

    photograph = load_sample_image("china.jpg")[..., ::-1]
    save("large.jpg", cv2.resize(photograph, (8000, 6000)))
    for index in range(12):
        save(f"photos/{index}.jpg", cv2.resize(photograph, (640 + 30 * index, 427 + 40 * index)))
    for index in range(2000):
        save(f"tiny/class{index % 200}/{index}.png", drifting_texture(index, 1, (16, 16))[0, 0])
    save("lytro.png", einops.rearrange(drifting_texture(0, 7), "u v y x c -> (y u) (x v) c"))
    write_scenes(folder / "scenes", 12, classes=3)
    (folder / "minimal.py").write_text(PYTORCH.format(*BACKBONES["dinov2-base-registers"].source))


def measure(command: str, folder: str) -> tuple[float, float]:
    """Seconds, and peak resident gigabytes."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(shlex.split(command), cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the titles of the rows")
    words = parser.parse_args().only
    rows = {title: f"{FCM} {command}" for title, command in COMMANDS.items()}
    if importlib.util.find_spec("transformers"):
        rows["PyTorch, the backbone once"] = f"{shlex.quote(sys.executable)} minimal.py"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FCM_CACHE"], run = f"{folder}/cache", ""
        code = f"from benchmarks.commands import *; write_inputs(Path({folder!r}))"
        subprocess.run([sys.executable, "-c", code], check=True)
        print("| command | first time, s | again, s | peak memory, GB |\n|---|---|---|---|")
        for number, (title, command) in enumerate(rows.items()):
            if any(word in title for word in words):
                (first, high), (again, peak) = (
                    measure(command.format(out=f"out{number}{turn}", run=run), folder)
                    for turn in "ab"
                )
                run = f"out{number}b" if title.startswith("train") else run
                print(
                    f"| {title} | {first:.1f} | {again:.1f} | {max(high, peak):.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
