"""A pretrained 2D network, and six ways to give it a light field, after Wang et al. (2016).

Each starts as the 2D network on the central view, or on every view, and is fine-tuned.
"""

import copy
import functools
import operator
from typing import Any

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped, UInt8, UInt32

from fcm_jax.lightfield.geometry import slice_indices
from fcm_jax.models.base import FEATURES, Model, Outputs
from fcm_jax.models.correlation import window_means
from fcm_jax.models.spec import ModelSpec
from fcm_jax.pretrained.spec import Features, Fusion, Params

ANGULAR_FILTERS = 64
_INTERLEAVED_WIDTH = 12
_SIGNED_COLOURS = np.r_[np.eye(3), -np.eye(3)].astype(np.float32)
"""Six channels carry a colour through a ReLU, since x = relu(x) - relu(-x)."""
_DIFFERENCE_GAIN = 8


class Center(Model):
    """The 2D network on the central view. For maps, a patch's mean slides over its last layer."""

    @nn.compact
    def __call__(self, views: UInt8[Array, "B views H W 3"]) -> Outputs:
        return self.head(self.describe(views), views.shape[2:4])

    def describe(self, views: UInt8[Array, "B views H W 3"]) -> Features:
        assert self.backbone
        return self.backbone(views[:, views.shape[1] // 2])

    def head(self, described: Features, size: tuple[int, ...]) -> Outputs:
        pooled = described.descriptor
        if self.config.task == "segment":
            down, across = map(self._patches_of_cells, size, described.dense.shape[1:3])
            pooled = jnp.einsum("yh,xw,bhwc->byxc", down, across, described.dense)
        features = nn.relu(nn.Dense(FEATURES, name="reduce")(nn.standardize(pooled)))
        return Outputs(nn.Dense(self.outputs, name="classify")(features), features)

    def _patches_of_cells(self, pixels: int, features: int) -> Float[np.ndarray, "cells features"]:
        config, scale = self.config, features / pixels
        cells = np.arange(config.margin, pixels - config.margin, config.cell)
        starts = cells + (config.cell - config.patch_size) / 2
        return window_means(starts * scale, config.patch_size * scale, features)


class Average(Center):
    """Classifies each view, and averages the probabilities. It trains on one view at a time."""

    @nn.compact
    def __call__(
        self, views: UInt8[Array, "B views H W 3"], dropout_seeds: UInt32[Array, " B"] | None = None
    ) -> Outputs:
        if dropout_seeds is not None:
            views = views[jnp.arange(len(views)), dropout_seeds % views.shape[1], None]
        alone = einops.rearrange(views, "b v h w c -> (b v) 1 h w c")
        each = self.head(self.describe(alone), views.shape[2:4])
        logits, features = (x.reshape(*views.shape[:2], *x.shape[1:]) for x in each)
        mean = jax.nn.logsumexp(nn.log_softmax(logits), 1) - np.log(views.shape[1])
        return Outputs(mean, features.mean(1))


class ViewPool(Center):
    """Shared early layers for each view, the maximum over the views, and then the other layers."""

    def describe(self, views: UInt8[Array, "B views H W 3"]) -> Features:
        assert self.backbone
        fusion = Fusion(early=lambda x: x.reshape(*views.shape[:2], *x.shape[1:]).max(1))
        return self.backbone(views.reshape(-1, *views.shape[2:]), fusion)


class Stack(Center):
    """The views, joined as channels, go into a widened first layer."""

    def describe(self, views: UInt8[Array, "B views H W 3"]) -> Features:
        assert self.backbone
        fusion = Fusion(inputs=lambda x: self.fuse(x.reshape(views.shape)))
        return self.backbone(views.reshape(-1, *views.shape[2:]), fusion)

    def fuse(self, views: Float[Array, "B views H W 3"]) -> Float[Array, "B H W channels"]:
        return einops.rearrange(views, "b v h w c -> b h w (v c)")

    def centre_from_channels(self) -> Float[np.ndarray, "channels 3"]:
        """What makes the central view of the channels that `fuse` gives at the start."""
        count = self.config.view_count
        return np.eye(3 * count, 3, -3 * (count // 2), np.float32)

    def starting_backbone(self, published: Params) -> Params:
        assert self.backbone
        (*path, name), widened = self.backbone.first_kernel, copy.deepcopy(published)
        layer = functools.reduce(operator.getitem, path, widened)
        layer[name] = self.centre_from_channels() @ layer[name]
        return widened


class EPI(Stack):
    """One volume holds every row's horizontal and every column's vertical epipolar image."""

    def fuse(self, views: Float[Array, "B views H W 3"]) -> Float[Array, "B H W 2*N*3"]:
        horizontal, _, vertical, _ = slice_indices(self.config.views)
        return super().fuse(views[:, np.r_[horizontal, vertical]])

    def centre_from_channels(self) -> Float[np.ndarray, "channels 3"]:
        n = self.config.views
        return np.tile(np.eye(3 * n, 3, -3 * (n // 2), np.float32), (2, 1)) / 2


class AngularFilter(Stack):
    """An N x N convolution of stride N over the lenslet image, and a ReLU."""

    def describe(self, views: UInt8[Array, "B views H W 3"]) -> Features:
        if self.config.angular_filters:
            return super().describe(views)
        # As run folders up to format 3 have it: a linear filter that gives a picture.
        assert self.backbone
        kernel = self.param("filter", _pass_centre, (self.config.views,) * 2 + (3, 3))
        return self.backbone(128 + _over_lenslets(views.astype(jnp.float32) - 128, kernel))

    def fuse(self, views: Float[Array, "B views H W C"]) -> Float[Array, "B H W filters"]:
        n, width = round(views.shape[1] ** 0.5), self.config.angular_filters
        kernel = self.param("filter", _angular_filters, (n, n, views.shape[-1], width))
        bias = self.param("filter_bias", nn.initializers.zeros, (width,))
        return nn.relu(_over_lenslets(views, kernel) + bias)

    def centre_from_channels(self) -> Float[np.ndarray, "channels 3"]:
        if not self.config.angular_filters:
            return np.eye(3, dtype=np.float32)
        return np.pad(_SIGNED_COLOURS, ((0, self.config.angular_filters - 6), (0, 0)))


class Filter4D(AngularFilter):
    """Filters within a view and across views take turns: spatial, angular, spatial, angular."""

    def fuse(self, views: Float[Array, "B views H W 3"]) -> Float[Array, "B H W filters"]:
        spatial = functools.partial(
            nn.Conv, _INTERLEAVED_WIDTH, (3, 3), dtype=self.dtype, kernel_init=_spatial_filters
        )
        x = nn.relu(spatial(name="spatial_1")(views))
        x = nn.relu(self._across_neighbours(x))
        return super().fuse(nn.relu(spatial(name="spatial_2")(x)))

    def _across_neighbours(self, x: Float[Array, "B views H W C"]) -> Float[Array, "B fewer H W C"]:
        """A 3 x 3 convolution over the grid of views, with no padding."""
        n, size = self.config.views, min(self.config.views, 3)
        kernel = self.param("angular", _angular_filters, (size, size, *x.shape[-1:] * 2))
        grid, kept = einops.rearrange(x, "b (r c) h w i -> b r c h w i", r=n), n - size + 1
        taps = [
            grid[:, r : r + kept, c : c + kept] @ kernel[r, c] for r, c in np.ndindex(size, size)
        ]
        return einops.rearrange(sum(taps[1:], taps[0]), "b r c h w i -> b (r c) h w i")


def _over_lenslets(
    views: Shaped[Array, "B views H W C"], kernel: Float[Array, "N N C F"]
) -> Float[Array, "B H W F"]:
    """Each lenslet holds one pixel of every view, so this sum is a convolution of stride N."""
    return jnp.einsum("bvhwi,vio->bhwo", views, kernel.reshape(-1, *kernel.shape[2:]))


def _pass_centre(_key: Array, shape: tuple[int, ...]) -> Array:
    return jnp.zeros(shape).at[shape[0] // 2, shape[1] // 2].set(jnp.eye(3))


def _spatial_filters(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    return _carry_colours(nn.initializers.he_normal()(key, shape, dtype))


def _angular_filters(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    """Random filters that sum to zero over the views, so that they answer to change alone."""
    kernel = nn.initializers.he_normal()(key, shape, dtype)
    return _carry_colours(_DIFFERENCE_GAIN * (kernel - kernel.mean((0, 1))))


def _carry_colours(kernel: Float[Array, "k k C F"]) -> Float[Array, "k k C F"]:
    """The same filters, but the first six pass the signed colours of their middle tap on."""
    size, _, channels, _ = kernel.shape
    middle = _SIGNED_COLOURS.T if channels == 3 else np.eye(channels, 6)
    return kernel.at[..., :6].set(0).at[size // 2, size // 2, :, :6].set(middle)


def _baseline(
    name: str, module: type[Center], views: Any = "grid", memory: int = 1, **defaults: Any
) -> ModelSpec:
    recipe = {"learning_rate": 1e-4, "full_rate_inputs": None, "dropout": module is Average}
    return ModelSpec(
        name,
        module,
        module,
        views=views,
        backbone="fine-tuned",
        defaults={"backbone": "vgg-16", **defaults},
        recipe=lambda config: recipe,
        memory=memory,
    )


SPECS = (
    _baseline("center", Center, "center"),
    _baseline("average", Average, memory=16),
    _baseline("viewpool", ViewPool, memory=16),
    _baseline("stack", Stack),
    _baseline("epi", EPI, "slices"),
    _baseline("angular-filter", AngularFilter, angular_filters=ANGULAR_FILTERS),
    _baseline("4d-filter", Filter4D, memory=8, angular_filters=ANGULAR_FILTERS),
)
