"""Training windows as another camera would have taken them, so that no model learns the camera."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8, UInt32

from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.synthesis.camera import normal_noise

MOST_REFOCUS = 1.2  # pixels per view
_MOST_BLUR = 0.4  # the share of a view that is blurred by a pixel
_MOST_GAIN = 0.05
_MOST_NOISE = 1.5  # grey levels


@functools.partial(jax.jit, static_argnums=2)
def vary_cameras(
    windows: UInt8[Array, "D B views S S 3"], seeds: UInt32[Array, "D B"], n: int
) -> UInt8[Array, "D B views S S 3"]:
    """Refocuses each window of n x n views, and gives each view its own blur, gain and noise."""
    return jax.vmap(jax.vmap(functools.partial(_vary_camera, n=n)))(windows, seeds)


def _vary_camera(views: UInt8[Array, "views S S 3"], seed: Array, n: int) -> Array:
    offsets = view_positions(n, len(views) == n * n) - n // 2
    draws = jax.random.uniform(jax.random.key(seed), (2 + 3 * len(views),))
    focus, strength = MOST_REFOCUS * (2 * draws[0] - 1), draws[1]
    blur, gain, noise = draws[2:].reshape(3, -1, 1, 1)
    down, across = (
        _resampling(views.shape[1], focus * offset, strength * _MOST_BLUR * blur)
        for offset in offsets.T
    )
    planes = jnp.moveaxis(views, -1, 1).astype(jnp.float32)
    down *= 1 + strength * _MOST_GAIN * (2 * gain - 1)
    planes = jnp.einsum("vcyw,vxw->vcyx", jnp.einsum("vyh,vchw->vcyw", down, planes), across)
    grain = normal_noise(seed, planes.shape)
    planes += strength * _MOST_NOISE * noise[..., None] * grain
    return jnp.moveaxis(jnp.clip(planes + 0.5, 0, 255).astype(jnp.uint8), 1, -1)


def _resampling(
    size: int, shifts: Float[Array, " views"], blur: Float[Array, "views 1 1"]
) -> Float[Array, "views size size"]:
    """Matrices that move an axis by Keys's cubic interpolation, mixed with a wider tent."""
    pixels = np.arange(size, dtype=np.float32)
    sources = jnp.clip(pixels - shifts[:, None], 0, size - 1)
    x = jnp.minimum(jnp.abs(sources[..., None] - pixels), 2)
    cubic = jnp.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, -0.5 * (x - 1) * (x - 2) ** 2)
    weights = (1 - blur) * cubic + blur * (2 - x) / 4
    return weights / weights.sum(-1, keepdims=True)
