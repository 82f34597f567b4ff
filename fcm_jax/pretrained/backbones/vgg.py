"""VGG-16 (Simonyan and Zisserman 2015)."""

from pathlib import Path
from typing import ClassVar

from flax import linen as nn

from fcm_jax.pretrained.layers import centred_conv, fully_connected, max_pool
from fcm_jax.pretrained.options import Layer
from fcm_jax.pretrained.spec import (
    NO_FUSION,
    BackboneModule,
    BackboneSpec,
    Features,
    Fusion,
    HubFile,
    Images,
    Params,
    standardise,
)
from fcm_jax.pretrained.torch_weights import open_tensors

# timm's numbers of each stage's convolutions, which count ReLUs and poolings too.
_STAGES = {1: (0, 2), 2: (5, 7), 3: (10, 12, 14), 4: (17, 19, 21), 5: (24, 26, 28)}


class Vgg16(BackboneModule):
    """The descriptor is `layer` after its ReLU, or the mean of pool5. The map is pool5."""

    layer: Layer = "fc6"
    first_kernel: ClassVar[tuple[str, ...]] = ("conv1_1", "kernel")

    @nn.compact
    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        x = fusion.inputs(standardise(images))
        for stage, numbers in _STAGES.items():
            for index in range(1, len(numbers) + 1):
                width, name = min(32 << stage, 512), f"conv{stage}_{index}"
                x = nn.relu(centred_conv(width, 3, dtype=self.dtype, name=name)(x))
            x = max_pool(fusion.early(x) if stage == 2 else x, 2, 2)
        x = x.astype("float32")
        return Features(fully_connected(x, self.layer, side=7, widths=(4096, 4096)), x)


def _read(module: Vgg16, path: Path) -> tuple[Vgg16, Params]:
    with open_tensors(path) as file:
        params = {
            f"conv{stage}_{index}": file.conv(f"features.{number}")
            for stage, numbers in _STAGES.items()
            for index, number in enumerate(numbers, 1)
        }
        if module.layer != "pool5":
            params["fc6"] = file.dense("pre_logits.fc1")
        if module.layer == "fc7":
            params["fc7"] = file.dense("pre_logits.fc2")
    return module, params


_SOURCE = HubFile("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
SPECS = (BackboneSpec("vgg-16", Vgg16(), _SOURCE, _read, "BSD-3-Clause"),)
