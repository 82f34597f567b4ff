"""The settings that fix a network's shape."""

import dataclasses
from collections.abc import Callable
from typing import Literal, TypeAlias

from fcm_jax.errors import InputError
from fcm_jax.models.spec import ModelSpec, find_model

Task: TypeAlias = Literal["patch", "segment"]
Activation: TypeAlias = Literal["tanh", "relu"]
Encoder: TypeAlias = Literal["aligned", "differences", "views"]
Precision: TypeAlias = Literal["float32", "bfloat16", "int8"]

VIEW_COUNTS = (1, 3, 5, 7, 9)
MAX_LAYERS = 7
MAX_PATCH_SIZE = 512
MAX_ZOOM = 8
MAX_EMPHASIS = 64
MAX_DETAIL = 96
HALO = (1, 2)
"""Feature cells at the start and the end of an axis that the CNN's zero padding reaches."""


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """With the number of classes, this is all that it takes to rebuild a network."""

    name: str = "fcm"
    task: Task = "patch"
    views: int = 7
    layers: int = 4
    patch_size: int = 128
    activation: Activation = "tanh"
    backbone: str | None = None
    zoom: float = 1.0
    """How much a patch is enlarged for a frozen backbone."""
    emphasis: float = 1.0
    """How much FCM amplifies each view's difference from the centre. The paper's does not."""
    backbone_geometry: str | None = None
    """What the weights file of a fine-tuned backbone stated, such as its padding."""
    encoder: Encoder = "views"
    """What FCM's shared CNN reads: the views, as in the paper, their differences from the centre,
    or what is left of those once the views are aligned."""
    angular_stream: str | None = None
    """The digest of the pretrained, frozen stream that describes the views for the segmenter."""
    angular_filters: int | None = None
    """Outputs of the angular filter, each with a ReLU. None is a linear filter with three."""
    smoothing: bool = False
    """Whether the segmenter averages its logits over nearby cells that look alike."""

    def __post_init__(self) -> None:
        spec = self.spec
        if self.views not in VIEW_COUNTS:
            raise InputError(f"--views is {self.views}; it must be one of {VIEW_COUNTS}.")
        if not 1 <= self.layers <= MAX_LAYERS:
            raise InputError(f"--layers is {self.layers}; it must be from 1 to {MAX_LAYERS}.")
        if not 0 < self.patch_size <= MAX_PATCH_SIZE or self.patch_size % self.stride:
            raise InputError(
                f"--patch-size is {self.patch_size}; with {self.layers} layers it must be a "
                f"multiple of {self.stride}, up to {MAX_PATCH_SIZE}."
            )
        if not 0 < self.zoom <= MAX_ZOOM:
            raise InputError(f"--zoom is {self.zoom}; it must be above 0 and up to {MAX_ZOOM}.")
        if not 1 <= self.emphasis <= MAX_EMPHASIS:
            raise InputError(f"--emphasis is {self.emphasis}; it must be from 1 to {MAX_EMPHASIS}.")
        if self.task == "segment" and not spec.dense:
            raise InputError(f"--model {self.name} classifies patches; use --task patch.")
        if self.task == "patch" and not spec.patch:
            raise InputError(f"--model {self.name} makes maps; use --task segment.")
        if self.backbone and not spec.backbone:
            raise InputError(f"--model {self.name} has no backbone. Leave out --backbone.")
        if (
            spec.backbone
            and not self.backbone
            and (spec.backbone != "frozen" or spec.detail or self.views == 1)
        ):
            raise InputError(f"--backbone none leaves --model {self.name} nothing to read.")
        if spec.views == "center" and self.views != 1:
            raise InputError(f"--model {self.name} reads the central view only. Leave out --views.")

    @property
    def spec(self) -> ModelSpec:
        return find_model(self.name)

    @property
    def whole_grid(self) -> bool:
        """Whether the model reads all N x N views, and not only the four slices."""
        return self.spec.views == "grid"

    @property
    def reads_features(self) -> bool:
        """Whether a frozen backbone describes the central view for it."""
        return self.spec.backbone == "frozen" and self.backbone is not None

    @property
    def reads_pixels(self) -> bool:
        """False where frozen networks describe all the views that it has."""
        return not self.reads_features or (self.views > 1 and not self.angular_stream)

    @property
    def learns_from_points(self) -> bool:
        """Whether a training example is one pixel with the features of its cell."""
        return self.spec.detail is not None and not self.reads_pixels

    @property
    def aligns(self) -> bool:
        return self.encoder == "aligned" and self.views > 1

    @property
    def view_count(self) -> int:
        return self.views**2 if self.whole_grid else 4 * self.views - 3

    @property
    def stride(self) -> int:
        """Pixels between neighbouring cells of the CNN's last layer."""
        return 2**self.layers

    @property
    def cell(self) -> int:
        """Pixels between neighbouring outputs of the dense form."""
        return max(self.stride, 16)

    @property
    def margin(self) -> int:
        """Pixels that the dense form reads on each side of the cells it labels."""
        return (self.patch_size + sum(HALO) * self.stride - self.cell) // 2 + self.alignment_halo

    @property
    def alignment_halo(self) -> int:
        """Pixels that only alignment reads: one of its blocks, or two if a tile may end in one."""
        if not self.aligns:
            return 0
        return 16 if self.stride >= 8 else 32

    def memory(self, window: int) -> int:
        """What an example `window` pixels wide takes, in pixels of FCM's input."""
        return self.view_count * window**2 * self.spec.memory

    def describe(self) -> str:
        name = f"{self.name} on {self.backbone}" if self.backbone else self.name
        usual = self.spec.defaults.get("encoder", self.encoder)
        name += f" encoding {self.encoder}" if self.encoder != usual and self.views > 1 else ""
        name += f" with emphasis {self.emphasis:g}" if self.emphasis != 1 else ""
        name += f" at zoom {self.zoom:g}" if self.zoom != 1 and self.task == "patch" else ""
        views = f"{self.views}x{self.views} views" if self.views > 1 else "the central view"
        form = "dense, with windows" if self.task == "segment" else "patches"
        return f"{name}, {views}" + (
            "" if self.learns_from_points else f", {form} of {self.patch_size} px"
        )


def fixed_detail(cells: int) -> Callable[[int], int]:
    """`--detail`, as a `ModelSpec` states one."""
    if not 1 <= cells <= MAX_DETAIL:
        raise InputError(f"--detail is {cells}; it must be from 1 to {MAX_DETAIL}.")
    return lambda _: cells
