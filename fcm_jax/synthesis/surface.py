"""What a material hands to the renderer: a relief, and how each point of it reflects."""

from typing import Any, NamedTuple

import numpy as np

_CHANNELS = {"colour": (3,), "tilt": (2,), "grain": (2,)}


class Surface(NamedTuple):
    """Maps of shape [H, W] or [H, W, channels]. A constant may stand for a map until `filled`."""

    colour: Any
    """Linear RGB: of the body, of a metal's reflection, or of the light that passes through."""
    height: Any
    """Towards the camera, in pixels. It gives parallax, occlusion, shadows and normals."""
    tilt: Any = 0.0
    """Slope along x and y of detail that is too fine for `height`."""
    roughness: Any = 0.6
    """From 0, a mirror, to 1. Its square is the GGX width."""
    gloss: Any = 0.04
    """The share of light that a non-metal mirrors when seen head-on."""
    metal: Any = 0.0
    grain: Any = 0.0
    """The (x, y) direction of brush marks or hairs; a length near 1 stretches highlights most."""
    sheen: Any = 0.0
    """The glow of fibres at grazing angles."""
    clear: Any = 0.0
    """The share of the body's light that is refracted from behind."""
    glow: Any = 0.0
    """1 where `colour` is emitted and lighting has no effect."""

    def filled(self) -> "Surface":
        """The same surface with every field a float32 map of its own."""
        return Surface(
            *(
                np.full(self.height.shape + _CHANNELS.get(name, ()), value, np.float32)
                for name, value in self._asdict().items()
            )
        )
