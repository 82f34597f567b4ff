"""How much light leaves each point of a surface towards a view.

`illuminate` does once per scene all that the viewpoint does not change. `radiance` adds what it
does: microfacet highlights, mirrored surroundings, sheen and refraction. Vectors and colours have
their components on the first axis, so that every operation runs over whole rows of pixels.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fcm_jax.synthesis.lighting import BALL_SIZE, Lighting
from fcm_jax.synthesis.sampling import bilinear, blur_matrix, pixel_grid, shifted
from fcm_jax.synthesis.surface import Surface

Map: TypeAlias = Float[Array, "H W"]
Vectors: TypeAlias = Float[Array, "3 H W"]

VIEW_ANGLE = 0.02
"""Radians between neighbouring views, and so the disparity of one pixel of height."""

_FIELD_OF_VIEW = 0.5
_ROUGHNESS_LEVELS = np.linspace(0, 1, 6)
_SHADOW_STEPS = np.array([1.5, 3, 5, 8, 12, 17, 24], np.float32)
_GLASS_THICKNESS = 22.0
BACKDROP_DISPARITY = -0.6
"""Of what is seen through glass, relative to the glass, unless a stage has its own."""


class LitSurface(NamedTuple):
    """A surface under its lighting, ready to be seen from any view."""

    normal: Vectors
    body: Vectors
    """Diffuse and emitted light."""
    mirror: Vectors
    """Fresnel reflectance head-on."""
    sheen: Vectors
    passing: Vectors
    """The share of light from behind that gets through."""
    grain: Float[Array, "2 H W"]
    roughness: Map
    sunlit: Map
    """How much of the key light arrives."""
    exposed: Map
    """How much of the surroundings is in sight."""
    balls: Float[Array, "3 rows columns"]
    """The mirror ball at each roughness level, one below the other."""
    backdrop: Vectors
    backdrop_disparity: Float[Array, ""]
    light: Float[Array, "3 1 1"]
    light_colour: Float[Array, "3 1 1"]


@jax.jit
def illuminate(
    surface: Surface,
    lighting: Lighting,
    backdrop: Float[Array, "H W 3"],
    backdrop_disparity: float = BACKDROP_DISPARITY,
) -> LitSurface:
    """Works out normals, shadows and diffuse light, and blurs the surroundings for rough spots."""
    colour, tilt, grain, ball, backdrop = (
        jnp.moveaxis(maps, -1, 0)
        for maps in (surface.colour, surface.tilt, surface.grain, lighting.ball, backdrop)
    )
    light, light_colour = lighting.direction[:, None, None], lighting.colour[:, None, None]
    rise = _slope(surface.height) + tilt
    normal = _unit(jnp.stack([-rise[0], -rise[1], jnp.ones_like(rise[0])]))
    sunlit = _sunlit(surface.height, lighting.direction)
    exposed = _exposed(surface.height)
    arriving = light_colour * sunlit * jnp.maximum(_dot(normal, light), 0)
    arriving += exposed * _ambient(ball, normal)
    diffuse = (1 - surface.metal) * (1 - surface.clear)
    return LitSurface(
        normal=normal,
        body=colour * diffuse * (surface.glow + (1 - surface.glow) * arriving),
        mirror=(surface.gloss + (colour - surface.gloss) * surface.metal) * (surface.glow < 1),
        sheen=surface.sheen * (0.1 + colour) * arriving,
        passing=colour * surface.clear,
        grain=grain,
        roughness=surface.roughness,
        sunlit=sunlit,
        exposed=exposed,
        balls=_blurred_balls(ball),
        backdrop=backdrop,
        backdrop_disparity=jnp.float32(backdrop_disparity),
        light=light,
        light_colour=light_colour,
    )


class _Rays(NamedTuple):
    """One view's light, with two terms left to look up."""

    direct: Vectors
    mirrored: Vectors
    """The share of the surroundings that is seen, at the (row, column) `on_ball`."""
    on_ball: tuple[Map, Map]
    refracted: Vectors
    """The share of the backdrop that is seen, at the (row, column) `on_backdrop`."""
    on_backdrop: tuple[Map, Map]


def radiance(lit: LitSurface, position: Float[np.ndarray, "2"]) -> Vectors:
    """The light towards the view at (row, column) from the centre, before any parallax."""
    # Two programs, because XLA does not vectorise arithmetic that it has fused with gathers.
    return _collect(lit, _trace(lit, position))


@jax.jit
def _trace(lit: LitSurface, position: Array) -> _Rays:
    size = lit.roughness.shape[0]
    y, x = pixel_grid(size)
    # A view in which near things move right is one that stands further left.
    view_x = (0.5 - x / size) * _FIELD_OF_VIEW - VIEW_ANGLE * position[1]
    view_y = (0.5 - y / size) * _FIELD_OF_VIEW - VIEW_ANGLE * position[0]
    view = _unit(jnp.stack([view_x, view_y, jnp.ones_like(x)]))
    facing = jnp.clip(_dot(lit.normal, view), 0.02, 1)
    grazing = jnp.minimum(20 * lit.mirror, 1 - 0.7 * lit.roughness)
    fresnel = lit.mirror + jnp.maximum(grazing - lit.mirror, 0) * (1 - facing) ** 5
    highlight = lit.light_colour * lit.sunlit * _microfacets(lit, view, facing)
    return _Rays(
        direct=lit.body + fresnel * highlight + lit.sheen * (1 - facing) ** 2,
        mirrored=fresnel * lit.exposed,
        on_ball=_on_ball(2 * facing * lit.normal - view),
        # Glass is dark at its rim, where light is trapped by total internal reflection.
        refracted=lit.passing * jnp.minimum(1.5 * facing, 1) ** 2,
        on_backdrop=(
            y - _GLASS_THICKNESS * lit.normal[1] - lit.backdrop_disparity * position[0],
            x - _GLASS_THICKNESS * lit.normal[0] - lit.backdrop_disparity * position[1],
        ),
    )


@jax.jit
def _collect(lit: LitSurface, rays: _Rays) -> Vectors:
    level = jnp.clip(lit.roughness, 0, 0.999) * (len(_ROUGHNESS_LEVELS) - 1)
    y, x = rays.on_ball
    y += jnp.floor(level) * BALL_SIZE
    sharper, softer = bilinear(lit.balls, y, x), bilinear(lit.balls, y + BALL_SIZE, x)
    surroundings = sharper + (softer - sharper) * (level - jnp.floor(level))
    behind = bilinear(lit.backdrop, *rays.on_backdrop)
    return rays.direct + rays.mirrored * surroundings + rays.refracted * behind


def _microfacets(lit: LitSurface, view: Vectors, facing: Map) -> Map:
    """Anisotropic GGX with Schlick's shadowing, times pi and the cosine, without Fresnel."""
    half = _unit(view + lit.light)
    towards_light = jnp.maximum(_dot(lit.normal, lit.light), 0)
    cosine = _dot(lit.normal, half)
    off_normal = half - cosine * lit.normal
    # The lamp has a size of its own, so even a mirror's highlight has a width.
    width = lit.roughness**2 + 0.03
    squeeze = 1 - 0.9 * (lit.grain[0] ** 2 + lit.grain[1] ** 2)
    along = off_normal[0] * lit.grain[0] + off_normal[1] * lit.grain[1]
    spread = squeeze * (1 - cosine**2) + 0.9 * (1 + squeeze) / squeeze * along**2
    distribution = 1 / (width * (spread / width**2 + cosine**2) + 1e-6) ** 2
    k = width / 2
    visible = 0.25 / ((facing * (1 - k) + k) * (towards_light * (1 - k) + k))
    return distribution * visible * towards_light


def _on_ball(ray: Vectors) -> tuple[Map, Map]:
    """The row and column at which the mirror ball shows what a ray points at."""
    scale = jax.lax.rsqrt(jnp.maximum(2 + 2 * ray[2], 1e-4))
    y, x = (jnp.clip(0.5 + 0.5 * scale * ray[i], 0, 1) * (BALL_SIZE - 1) for i in (1, 0))
    return y, x


def _blurred_balls(ball: Vectors) -> Float[Array, "3 rows columns"]:
    """A point of a mirror ball is a microfacet normal, so roughness is a plain blur of it."""
    widths = 0.4 + 0.35 * BALL_SIZE * _ROUGHNESS_LEVELS**2
    blurs = np.stack([blur_matrix(BALL_SIZE, width) for width in widths])
    return jnp.einsum("lyi,cij,lxj->clyx", blurs, ball, blurs).reshape(3, -1, BALL_SIZE)


def _ambient(ball: Vectors, normal: Vectors) -> Vectors:
    """Diffuse light from the surroundings, to first order in spherical harmonics."""
    y, x = (np.indices((BALL_SIZE, BALL_SIZE)) + 0.5) * 2 / BALL_SIZE - 1
    z = np.sqrt(np.maximum(1 - x * x - y * y, 0))
    basis = np.stack([np.ones_like(z), 4 * z * x, 4 * z * y, 4 * z * z - 2]) * (z > 0)
    terms = jnp.einsum("cyx,kyx->kc", ball, basis / (z > 0).sum())[..., None, None]
    light = terms[0] + terms[1] * normal[0] + terms[2] * normal[1] + terms[3] * normal[2]
    return jnp.maximum(light, 0.1 * terms[0])


def _slope(height: Map) -> Float[Array, "2 H W"]:
    """Rise along x and y. Van Albada's mean favours the gentler side, and so ignores cliffs."""
    padded = jnp.pad(height, 1, "edge")
    before = height - jnp.stack([padded[1:-1, :-2], padded[:-2, 1:-1]])
    after = jnp.stack([padded[1:-1, 2:], padded[2:, 1:-1]]) - height
    weight_before, weight_after = after**2 + 0.05, before**2 + 0.05
    return (before * weight_before + after * weight_after) / (weight_before + weight_after)


def _sunlit(height: Map, light: Float[Array, "3"]) -> Map:
    """Soft shadows: how far the light stands above the relief's horizon."""
    sideways = jnp.hypot(light[0], light[1]) + 1e-6
    heading = light[1::-1] / sideways
    reach = int(_SHADOW_STEPS[-1]) + 1
    padded = jnp.pad(height, reach, "edge")

    def raise_horizon(horizon: Map, distance: Array) -> tuple[Map, None]:
        rise = shifted(padded, distance * heading, reach) - height
        return jnp.maximum(horizon, rise / (distance + 1)), None

    horizon, _ = jax.lax.scan(raise_horizon, jnp.zeros_like(height), jnp.asarray(_SHADOW_STEPS))
    return jnp.clip(0.6 + 1.1 * (light[2] - horizon * sideways), 0.1, 1)


def _exposed(height: Map) -> Map:
    """Ambient occlusion: points below their neighbourhood see less of the surroundings."""
    blur = blur_matrix(len(height), 4.0)
    # The sky is far behind everything, and must not drag its neighbours' mean down with it.
    height = jnp.maximum(height, -60)
    return 0.3 + 0.7 / (1 + 0.3 * jnp.maximum(blur @ height @ blur.T - height, 0))


def _dot(first: Array, second: Array) -> Map:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def _unit(vectors: Vectors) -> Vectors:
    return vectors * jax.lax.rsqrt(_dot(vectors, vectors))
