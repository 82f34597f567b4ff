"""A network's outputs on a regular grid over a whole picture, in bounded memory."""

import dataclasses
import math
from collections.abc import Sequence

import einops
import jax
import numpy as np
import scipy.special
from jaxtyping import Float32

from fcm_jax.inference.network import Network
from fcm_jax.lightfield.geometry import centre_of
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.lightfield.windows import cut_window
from fcm_jax.models.fcm import Outputs

TILE = 12
"""Cells along a tile's side. All pictures are cut into such tiles: one compilation serves."""

_PATCHES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Cells:
    """Equal cells, laid from the picture's top left corner."""

    probabilities: Float32[np.ndarray, "h w outputs"]
    features: Float32[np.ndarray, "h w 256"] | None
    size: tuple[float, float]
    """A cell's height and width in pixels. The last cells may reach past the picture."""


def label_cells(network: Network, views: Views | Sequence[Picture]) -> Cells:
    config, (height, width) = network.config, views[0].shape[:2]
    size: tuple[float, float]
    if config.task == "patch":
        step = config.patch_size // 2
        outputs, size = slide(network, views, step), (step, step)
    elif network.appearance and not config.reads_pixels:
        context, local = network.appearance.of_scene(views[0])
        batched = network(context=context[None], local=local[None])
        outputs = Outputs(*(np.asarray(part)[0] for part in batched))
        size = height / local.shape[0], width / local.shape[1]
    else:
        outputs, size = _tiled(network, views), (config.cell, config.cell)
    return Cells(scipy.special.softmax(outputs.logits, -1), np.asarray(outputs.features), size)


def slide(network: Network, views: Views | Sequence[Picture], step: int) -> Outputs:
    """The patch form, centred on each cell in turn."""
    rows, columns = (math.ceil(length / step) for length in views[0].shape[:2])
    cells = np.indices((rows, columns)).reshape(2, -1).T
    corners = cells * step + (step - network.config.patch_size) // 2
    groups = np.array_split(corners, math.ceil(len(corners) / _PATCHES_AT_ONCE))
    parts = zip(*(network.classify(views, group) for group in groups), strict=True)
    return Outputs(*(np.concatenate(part).reshape(rows, columns, -1) for part in parts))


def _tiled(network: Network, views: Views | Sequence[Picture]) -> Outputs:
    """The dense form. A tile reads all that its cells depend on, so no seam can show."""
    config, (height, width) = network.config, views[0].shape[:2]
    span = TILE * config.cell
    side = span + 2 * config.margin
    scene = network.appearance and network.appearance.of_scene(centre_of(views))
    centres = (np.arange(TILE) + 0.5) * config.cell

    tiles: list[Outputs] = []
    for top in range(0, height, span):
        for left in range(0, width, span):
            window = np.empty((len(views), side, side, 3), np.uint8)
            cut_window(views, top - config.margin, left - config.margin, window, n=config.views)
            inputs = {"views": window[None]}
            if scene:
                local = scene.at((top + centres) / height, (left + centres) / width)
                inputs |= {"context": scene.context[None], "local": local[None]}
            jax.block_until_ready(tiles[-1:])  # or every tile's pixels would wait in memory
            tiles.append(network(**inputs))

    rows, columns = math.ceil(height / config.cell), math.ceil(width / config.cell)

    def join(parts: Sequence[np.ndarray]) -> np.ndarray:
        down = math.ceil(height / span)
        return einops.rearrange(list(parts), "(i j) 1 y x c -> (i y) (j x) c", i=down)[
            :rows, :columns
        ]

    return Outputs(*map(join, zip(*jax.device_get(tiles), strict=True)))
