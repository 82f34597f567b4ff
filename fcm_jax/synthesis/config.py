"""What to render. Imports no JAX, so that a command line can show it at once."""

import dataclasses

from fcm_jax.errors import InputError

RENDERER_VERSION = 4
"""Goes up whenever the pictures change, since caches of rendered scenes are keyed on it."""

SMALLEST_SIZE = 64
LARGEST_SIZE = 1024
MOST_VIEWS = 15
"""Views per side. A wider grid would look past the margin that is drawn around each scene."""


@dataclasses.dataclass(frozen=True)
class SynthesisConfig:
    """A set of synthetic scenes."""

    scenes: int = 20
    """Scenes per class."""
    size: int = 192
    """Side of each square view, in pixels."""
    seed: int = 0
    """Another seed gives other scenes."""
    twins: bool = False
    """Render two classes, Solid and Print: a scene, and a flat print with the same central view."""
    look_alikes: bool = False
    """Render each texture and shape under seven kinds of reflectance, which are the classes."""
    assets: str | None = None
    """A folder of material maps and HDR environments to use instead of the built-in materials."""
    vary_camera: bool = True
    """Give each pair of twins its own focus, baseline and errors, so that these tell nothing."""

    def __post_init__(self) -> None:
        if self.scenes < 1:
            raise InputError(f"{self.scenes} synthetic scenes per class is too few: give 1 or more")
        if not SMALLEST_SIZE <= self.size <= LARGEST_SIZE:
            raise InputError(
                f"synthetic scenes cannot be {self.size} pixels wide: "
                f"give a size from {SMALLEST_SIZE} to {LARGEST_SIZE}"
            )
        if self.seed < 0:
            raise InputError(f"the seed of synthetic scenes is {self.seed}: give 0 or more")
        if self.look_alikes and (self.twins or self.assets):
            raise InputError("look-alikes are a set of their own: leave out twins and assets")

    @property
    def shares_stages(self) -> bool:
        """Whether scenes of one number are the same stage in every class."""
        return self.twins or self.look_alikes
