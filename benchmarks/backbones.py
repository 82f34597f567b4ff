"""Feature extraction here, in PyTorch and in ONNX Runtime, on the same networks and pictures.

    pip install torch transformers onnx onnxruntime
    python -m benchmarks.backbones [--backbones dinov2-base resnet-50] [--rounds 5]

They take turns within one run. Ratios are to the faster of the two peers in float32. The peers have
random weights, which cost the same.
"""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
import tyro
from onnxruntime import quantization

from benchmarks.fixtures import interleaved
from fcm_jax.pretrained.features import extract
from fcm_jax.pretrained.weights import load_backbone

_PAUSE = 0.1  # seconds, for which a contestant's threads may spin after their work


def main(
    backbones: tuple[str, ...] = ("dinov2-small", "dinov2-base", "resnet-18", "resnet-50"),
    pictures: int = 4,
    rounds: int = 5,
) -> None:
    """Prints a table. Each picture goes in alone, at the size that the shipped model uses."""
    print("| backbone | build | pictures a second | ratio |\n|---|---|---|---|")
    for name in backbones:
        size = (308, 448) if name.startswith("dinov2") else (224, 224)
        images = np.random.default_rng(0).integers(0, 256, (pictures, 1, *size, 3), np.uint8)
        with tempfile.TemporaryDirectory() as scratch:
            builds = _builds(name, images[0], Path(scratch))
        works = {key: functools.partial(_turn, build, images) for key, build in builds.items()}
        times = {key: seconds - _PAUSE for key, seconds in interleaved(works, rounds).items()}
        peer = min(times["PyTorch"], times["ONNX Runtime"])
        for key, seconds in times.items():
            print(
                f"| {name} | {key} | {pictures / seconds:.1f} | {peer / seconds:.2f} |", flush=True
            )


def _turn(build: Callable[[np.ndarray], object], images: np.ndarray) -> None:
    for image in images:
        build(image)
    time.sleep(_PAUSE)


def _builds(
    name: str, example: np.ndarray, scratch: Path
) -> dict[str, Callable[[np.ndarray], object]]:
    def floats(image: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(image).permute(0, 3, 1, 2) / 255

    def with_jax(precision: str) -> Callable[[np.ndarray], object]:
        backbone = load_backbone(name, precision=precision)
        return lambda image: np.asarray(extract(backbone, image).descriptor)

    def with_onnx(path: Path) -> Callable[[np.ndarray], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)
        return lambda image: session.run(None, {"x": floats(image).contiguous().numpy()})

    network, exact, rough = _torch_network(name).eval(), scratch / "a.onnx", scratch / "b.onnx"
    for weight in network.parameters():  # or the exporter would share the equal ones
        weight.data += 1e-3 * torch.rand_like(weight)
    torch.onnx.export(network, (floats(example),), exact, input_names=["x"], dynamo=False)
    network = network.to(memory_format=torch.channels_last)
    builds = {
        "fcm-jax": with_jax("float32"),
        "PyTorch": torch.inference_mode()(lambda image: network(floats(image))),
        "ONNX Runtime": with_onnx(exact),
    }
    if name.startswith("dinov2"):
        quantization.quantize_dynamic(exact, rough, op_types_to_quantize=["MatMul"])
        builds |= {"fcm-jax, int8": with_jax("int8"), "ONNX Runtime, int8": with_onnx(rough)}
    return builds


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
