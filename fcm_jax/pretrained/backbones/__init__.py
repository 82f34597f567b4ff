"""Pretrained 2D networks: one file for each family, with its module, source and converter."""

import importlib
import pkgutil

from fcm_jax.errors import InputError
from fcm_jax.pretrained.options import JOIN_MARK, Layer
from fcm_jax.pretrained.spec import BackboneModule, BackboneSpec

BACKBONES: dict[str, BackboneSpec] = {
    spec.name: spec
    for family in pkgutil.iter_modules(__path__)
    for spec in importlib.import_module(f"{__name__}.{family.name}").SPECS
}


def build_backbone(name: str, layer: Layer | None = None) -> BackboneModule:
    """The named network, without weights. `layer` says where VGG-16 or a CNN-F, M or S ends."""
    if name not in BACKBONES:
        raise InputError(f"there is no backbone {name!r}. Choose from {', '.join(BACKBONES)}.")
    module = BACKBONES[name].module
    if layer is not None and not module.fully_connected:
        raise InputError(f"{name} has no layer {layer}. Leave the layer unset for this backbone.")
    return module.clone(layer=layer) if layer else module.clone()


def trunk_layer(name: str) -> Layer | None:
    """The layer at which a backbone takes pictures of any size."""
    return "pool5" if build_backbone(name).fully_connected else None


def split_joined(names: str, layer: Layer | None) -> list[tuple[str, Layer | None]]:
    """Each backbone of a joined name, with `layer` for those that have such layers."""
    deep = {name: build_backbone(name).fully_connected for name in names.split(JOIN_MARK)}
    parts = [(name, layer if deep[name] or not any(deep.values()) else None) for name in deep]
    for part in parts:
        build_backbone(*part)
    return parts
