"""Feature extraction in this project against PyTorch, on the same networks and pictures.

    pip install torch transformers
    python benchmarks/backbones.py [--backbones dinov2-base resnet-50] [--rounds 5]

The two take turns within one run, and the median ratio over the rounds is printed: above 1, this
project is the faster. PyTorch runs one picture at a time and in one batch, and its better time
counts. It has random weights, which cost the same.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers
import tyro

from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.samples import samples
from fcm_jax.pretrained.weights import load_backbone


def main(
    backbones: tuple[str, ...] = (
        "dinov2-small",
        "dinov2-base",
        "resnet-18",
        "resnet-50",
        "vgg-16",
    ),
    pictures: int = 8,
    rounds: int = 5,
) -> None:
    """Prints a table. Both sides start from 512x384 pictures and resize them alike."""
    photographs = np.random.default_rng(0).integers(0, 256, (pictures, 384, 512, 3), np.uint8)
    print("| backbone | pictures a second | PyTorch | ratio | ratio by CPU time |")
    print("|---|---|---|---|---|")
    for name in backbones:
        ours, theirs = _compare(name, photographs, rounds)
        rates = (pictures / statistics.median(side[:, 0]) for side in (ours, theirs))
        ratios = np.median(theirs / ours, axis=0)
        cells = [name, *(f"{rate:.1f}" for rate in rates), *(f"{ratio:.2f}" for ratio in ratios)]
        print(f"| {' | '.join(cells)} |", flush=True)


def _compare(name: str, photographs: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Wall and CPU seconds of each round, for this project and for PyTorch."""
    backbone, network = load_backbone(name), _torch_network(name).eval()
    network = network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def with_torch(batches: np.ndarray) -> None:
        for batch in batches:
            images = np.concatenate([samples(p, backbone.module, "none", False) for p in batch])
            network(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)

    contenders = [
        lambda: [FeatureExtractor(backbone).of_samples(photograph) for photograph in photographs],
        lambda: with_torch(photographs[:, None]),
        lambda: with_torch(photographs[None]),
    ]
    seconds = np.array([[_seconds(run) for run in contenders] for _ in range(rounds + 1)])
    timed = seconds[1:]  # The first round compiles.
    return timed[:, 0], timed[:, 1:].min(axis=1)


def _seconds(run: Callable[[], object]) -> tuple[float, float]:
    time.sleep(0.1)  # The other side's threads spin for a moment after their work.
    wall, cpu = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - wall, time.process_time() - cpu


def _torch_network(name: str) -> torch.nn.Module:
    if name.startswith("dinov2"):
        width = {"dinov2-small": 384, "dinov2-base": 768}[name]
        config = transformers.Dinov2Config(
            hidden_size=width, num_attention_heads=width // 64, image_size=518, patch_size=14
        )
        return transformers.Dinov2Model(config)
    if name == "resnet-50":
        return transformers.ResNetModel(transformers.ResNetConfig())
    if name == "resnet-18":
        config = transformers.ResNetConfig(
            depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic"
        )
        return transformers.ResNetModel(config)
    return _torch_vgg()


def _torch_vgg() -> torch.nn.Module:
    layers, channels = [], 3
    for width, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            layers += [torch.nn.Conv2d(channels, width, 3, padding=1), torch.nn.ReLU(inplace=True)]
            channels = width
        layers.append(torch.nn.MaxPool2d(2))
    fc6 = [torch.nn.Flatten(), torch.nn.Linear(512 * 7 * 7, 4096), torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers, *fc6)


if __name__ == "__main__":
    tyro.cli(main)
