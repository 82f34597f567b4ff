"""`Predictor` against PyTorch and ONNX Runtime, on a photograph, a light field, words and video.

    pip install torch transformers '.[onnx]'
    python -m benchmarks.predict [--tasks photograph video] [--rounds 2]

They take turns within one run, at 640x480. Ratios are to the faster peer. The peers do the least
that gives a map: they read the central view, and enlarge the cells' probabilities with no
refinement. ONNX Runtime runs this project's float32 export. PyTorch runs transformers' backbones
and one linear layer, with random weights, which cost the same.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import transformers
import tyro
from sklearn.datasets import load_sample_image

from benchmarks.export import SIZE, Exported
from benchmarks.fixtures import interleaved
from fcm_jax import Predictor
from fcm_jax.cli import process

_PAUSE = 0.1  # seconds, for which a contestant's threads may spin after their work
_FRAMES = 4


def main(
    tasks: tuple[str, ...] = ("photograph", "light-field", "words", "video"),
    small: Path = Path("shipped-small"),
    rounds: int = 2,
) -> None:
    """Prints a table. Video is mapped by the small model."""
    process.keep_freed_memory()
    process.keep_compiled_programs()
    wide = cv2.resize(load_sample_image("china.jpg"), (SIZE[0] + 60, SIZE[1] + 60))

    def crop(top: int, left: int) -> np.ndarray:
        return wide[top : top + SIZE[1], left : left + SIZE[0]].copy()

    light_field = np.array([[crop(u, v) for v in range(7)] for u in range(7)])
    setups = {
        "photograph": ({}, 768, [crop(0, 0)]),
        "light-field": ({}, 768, [light_field]),
        "words": ({"classes": "wood,water,sky"}, 768, [crop(0, 0)]),
        "video": ({"checkpoint": small}, 384, [crop(0, 15 * k) for k in range(_FRAMES)]),
    }
    print("| task | build | maps a second | ratio |\n|---|---|---|---|")
    for task in tasks:
        options, width, inputs = setups[task]
        predictor, network, file = _builds(width, **options)
        centres = [given[3, 3] if given.ndim == 5 else given for given in inputs]
        ours = predictor.predict_video if task == "video" else predictor.predict
        works = {
            "fcm-jax": functools.partial(_ours, ours, inputs, refine=True),
            "fcm-jax, central view and no refinement": functools.partial(
                _ours, ours, inputs, refine=False, center_only=True
            ),
            "PyTorch": functools.partial(_peer, network, centres),
            "ONNX Runtime": functools.partial(_peer, file, centres),
        }
        times = {name: seconds - _PAUSE for name, seconds in interleaved(works, rounds).items()}
        peer = min(times["PyTorch"], times["ONNX Runtime"])
        for name, seconds in times.items():
            print(f"| {task} | {name} | {len(inputs) / seconds:.2f} | {peer / seconds:.2f} |")


def _ours(predict: Callable, inputs: list[np.ndarray], **options: bool) -> None:
    for found in predict(inputs, **options):
        found.labels  # noqa: B018
    time.sleep(_PAUSE)


def _peer(network: Callable[[np.ndarray], np.ndarray], pictures: list[np.ndarray]) -> None:
    for picture in pictures:
        cv2.resize(network(picture), SIZE).argmax(-1)
    time.sleep(_PAUSE)


@functools.lru_cache(1)
def _builds(width: int, **options: Any) -> tuple[Predictor, Callable, Exported]:
    predictor = Predictor.load(**options)
    config = transformers.Dinov2WithRegistersConfig(
        hidden_size=width, num_attention_heads=width // 64, image_size=518, patch_size=14
    )
    dino = transformers.Dinov2WithRegistersModel(config).eval()
    head = torch.nn.Linear(width, len(predictor.classes) + 1)
    siglip = None
    if "classes" in options:
        siglip = transformers.SiglipVisionModel(transformers.SiglipVisionConfig()).eval()

    def floats(picture: np.ndarray, size: tuple[int, int]) -> torch.Tensor:
        resized = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        return torch.from_numpy(resized).permute(2, 0, 1)[None] / 255

    @torch.inference_mode()
    def network(picture: np.ndarray) -> np.ndarray:
        if siglip:  # the picture and four corners
            siglip(torch.cat([floats(picture, (224, 224)) for _ in range(5)]))
        tokens = dino(floats(picture, (448, 336))).last_hidden_state[0, 5:]
        return head(tokens).softmax(-1).reshape(24, 32, -1).numpy()

    return predictor, network, Exported(torch.get_num_threads(), **options)


if __name__ == "__main__":
    tyro.cli(main)
