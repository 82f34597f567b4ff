"""Tiny scenes that a tiny network learns in seconds, and ways to run commands on them."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np

from fcm_jax.cli.main import main
from fcm_jax.reporting.maps import label_image

TINTS = {"Metal": (170, 70, 70), "Stone": (70, 170, 70), "Wood": (70, 70, 170)}
TINY = ["--patch-size", "16", "--layers", "3", "--batch-size", "12"]


def light_field(colours, seed=0, views=3, disparity=1):
    """A textured plane with the given colour at each pixel, moving by `disparity` per view."""
    pad = views // 2 * disparity
    height, width = colours.shape[:2]
    plane = np.pad(colours, ((pad, pad), (pad, pad), (0, 0)), mode="edge").astype(float)
    noise = np.random.default_rng(seed).normal(0, 60, plane.shape[:2])
    plane = (plane + cv2.GaussianBlur(noise, (0, 0), 1.2)[..., None]).clip(0, 255).astype(np.uint8)
    starts = [2 * pad - view * disparity for view in range(views)]
    return np.array([[plane[y : y + height, x : x + width] for x in starts] for y in starts])


def plain_scene(material, seed=0, size=(40, 48), **options):
    return light_field(np.full((*size, 3), TINTS[material]), seed, **options)


def write_scenes(folder, scenes=6, *, masks=False, seed=0, views=3, names=None, size=(40, 48)):
    """With masks, each scene's right third is the next material, and a corner is "other"."""
    colours = np.array([(30, 30, 30), *TINTS.values()])
    for k, name in enumerate(names or TINTS):
        for index in range(scenes):
            labels = np.full(size, k + 1, np.uint8)
            if masks:
                labels[:, 2 * size[1] // 3 :] = (k + 1) % 3 + 1
                labels[:8, :8] = 0
                (folder / "label" / name).mkdir(parents=True, exist_ok=True)
                label_image(labels, list(TINTS)).save(folder / "label" / name / f"{index}.png")
            (folder / "image" / name).mkdir(parents=True, exist_ok=True)
            scene = light_field(colours[labels], [seed, k, index], views)
            np.save(folder / "image" / name / f"{index}.npy", scene)
    return folder


def fcm(*arguments):
    """Runs a command in this process, and returns its exit status."""
    try:
        return main([str(argument) for argument in arguments])
    except SystemExit as refusal:
        return refusal.code


def start(*arguments, env=None, **options):
    """Starts a command as a real process."""
    command = [sys.executable, "-m", "fcm_jax", *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | (env or {})
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=environment, **output, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def log_lines(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def read_json(path):
    return json.loads(path.read_text())
