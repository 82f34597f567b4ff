"""Pretrained 2D networks behind one interface. `fcm_jax.pretrained` loads their weights."""

from fcm_jax.errors import InputError
from fcm_jax.models.backbones.dinov2 import DinoV2
from fcm_jax.models.backbones.interface import INPUT_SIZE, BackboneModule, Features, Layer
from fcm_jax.models.backbones.resnet import ResNet
from fcm_jax.models.backbones.vgg import CNN_F, CNN_M, CNN_S, Chatfield, Vgg16

__all__ = ["BACKBONES", "INPUT_SIZE", "BackboneModule", "Features", "Layer", "build_backbone"]

BACKBONES: dict[str, BackboneModule] = {
    "dinov2-small": DinoV2(width=384),
    "dinov2-base": DinoV2(width=768),
    "resnet-18": ResNet((2, 2, 2, 2), bottleneck=False),
    "resnet-50": ResNet((3, 4, 6, 3), bottleneck=True),
    "vgg-16": Vgg16(),
    "cnn-f": Chatfield(CNN_F),
    "cnn-m": Chatfield(CNN_M),
    "cnn-s": Chatfield(CNN_S),
    # These differ from CNN-M in fc7 alone, so that is where they end.
    "cnn-m-2048": Chatfield(CNN_M, (4096, 2048), layer="fc7"),
    "cnn-m-1024": Chatfield(CNN_M, (4096, 1024), layer="fc7"),
    "cnn-m-128": Chatfield(CNN_M, (4096, 128), layer="fc7"),
}


def build_backbone(name: str, layer: Layer | None = None) -> BackboneModule:
    """The named network, without weights. `layer` says where VGG-16 or a CNN-F, M or S ends."""
    if name not in BACKBONES:
        raise InputError(f"there is no backbone {name!r}. Choose from {', '.join(BACKBONES)}.")
    module = BACKBONES[name]
    if layer is None:
        return module.clone()
    if not isinstance(module, Vgg16 | Chatfield):
        raise InputError(f"{name} has no layer {layer}. Leave the layer unset for this backbone.")
    return module.clone(layer=layer)
