"""Scenes from an assets folder: one material's maps on a shape, under a measured environment."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from fcm_jax.synthesis import shapes
from fcm_jax.synthesis.assets import Library, Maps, read_maps, read_panorama
from fcm_jax.synthesis.camera import MARGIN
from fcm_jax.synthesis.fields import (
    Colours,
    look_up,
    mix,
    paint,
    per_piece,
    shaded,
    slope,
)
from fcm_jax.synthesis.layout import Stage
from fcm_jax.synthesis.lighting import measured_lighting
from fcm_jax.synthesis.materials.natural import leaf_veins
from fcm_jax.synthesis.materials.soft import printed_page
from fcm_jax.synthesis.shapes import Shape
from fcm_jax.synthesis.surface import Surface

_OVERSAMPLING = 2

# The forms in which each material is usually met. A class of another name takes any of them.
_SHAPES: dict[str, tuple[Callable[[Generator, int, float], Shape], ...]] = {
    "fabric": (shapes.drape, shapes.drape, shapes.drape, shapes.slab),
    "foliage": (shapes.leaves, shapes.leaves, shapes.leaves, shapes.blades),
    "leather": (shapes.drape, shapes.slab),
    "metal": (shapes.dishes, shapes.dishes, shapes.vessels, shapes.rods, shapes.slab),
    "paper": (shapes.crumple, shapes.sheets),
    "stone": (shapes.rocks, shapes.pebbles, shapes.slab),
    "wood": (shapes.planks, shapes.planks, shapes.slab, shapes.vessels, shapes.rods),
}
_ANY_SHAPE = (shapes.slab, shapes.drape, shapes.vessels, shapes.pebbles, shapes.dishes)


def arrange_sample(rng: Generator, library: Library, material: str, size: int) -> Stage:
    """A picture full of one of the class's materials, labelled over the library's classes."""
    canvas, kind = size + 2 * MARGIN, material.casefold()
    samples, forms = library.materials[material], _SHAPES.get(kind, _ANY_SHAPE)
    maps = read_maps(samples[rng.integers(len(samples))])
    form, zoom = forms[rng.integers(len(forms))], _OVERSAMPLING * 3.2 ** rng.uniform(0, 1)
    if form is shapes.leaves:
        zoom *= 1.4
    shape = form(rng, _OVERSAMPLING * canvas, zoom)
    surface = _finished(rng, _mapped(rng, maps, shape), shape, kind, zoom)
    panorama = read_panorama(library.panoramas[rng.integers(len(library.panoramas))])
    labels = np.full((canvas, canvas), list(library.materials).index(material) + 1, np.uint8)
    surface = _reduced(surface.filled(), canvas)
    return Stage(surface, labels, measured_lighting(rng, panorama), surface.colour)


def _mapped(rng: Generator, maps: Maps, shape: Shape) -> Surface:
    """Wraps the maps around the shape, at a random scale and from a new place on each piece."""
    tile = _OVERSAMPLING * rng.uniform(220, 620)
    texture = np.dstack(maps)
    halves = texture[..., :4], texture[..., 4:]  # OpenCV works on up to four channels.
    if (texels := max(texture.shape[:2]) / tile) > 1:
        halves = _shrunk(halves[0], texels), _shrunk(halves[1], texels)
    u, v = ((t + per_piece(rng, shape.piece, 0, tile)) * min(texels, 1) for t in (shape.u, shape.v))
    seen = np.dstack([look_up(half, u, v) for half in halves])
    colour, rise, roughness, metalness, displacement = np.split(seen, [3, 5, 6, 7], axis=-1)
    return Surface(
        shaded(colour, shape.shade * per_piece(rng, shape.piece, 0.75, 1.15)),
        shape.height + 0.015 * tile * displacement[..., 0],
        rise[..., :1] * _direction(shape.u) + rise[..., 1:] * _direction(shape.v),
        roughness[..., 0] * rng.uniform(0.75, 1.15),
        gloss=0.04 * shape.shade,
        metal=metalness[..., 0],
    )


def _shrunk(texture: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(texture, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _direction(coordinate: np.ndarray) -> np.ndarray:
    """The way in the picture along which a texture coordinate grows."""
    rise = slope(coordinate)
    return rise / (np.linalg.norm(rise, axis=-1, keepdims=True) + 1e-6)


def _finished(rng: Generator, surface: Surface, shape: Shape, kind: str, zoom: float) -> Surface:
    """Adds what maps of a bare material leave out: dyes, print, veins and sheen."""
    colour = surface.colour * np.exp(rng.normal(0, 0.04, 3))
    if kind == "fabric":
        colour = _redyed(rng, colour) if rng.random() < 0.6 else colour
        return surface._replace(colour=colour, sheen=rng.uniform(0.2, 0.8), gloss=0.015)
    if kind == "foliage":
        return _leafy(rng, surface, shape, zoom)
    if kind == "paper":
        stocks = np.array([paint(rng, saturation=(0, 0.6), value=(0.85, 1)) for _ in range(5)])
        colour = colour * stocks[shape.piece % 5] ** rng.choice([0, 0, 0.2, 1])
        if rng.random() < 0.5:
            ink = look_up(printed_page(rng, rng.uniform(5, 9) * zoom), shape.u, shape.v)
            colour = mix(colour, paint(rng, value=(0.05, 0.3)), 0.9 * ink)
    return surface._replace(colour=colour)


def _redyed(rng: Generator, colour: Colours) -> Colours:
    """The same pattern of light and dark in another colour."""
    grey = colour.mean(axis=-1)
    return np.minimum(shaded(paint(rng), (grey / (grey.mean() + 1e-6)) ** 0.8), 1)


def _leafy(rng: Generator, surface: Surface, shape: Shape, zoom: float) -> Surface:
    """A map of a lawn or hedge gives single leaves their colour, and only a faint mottle."""
    mean = surface.colour.mean(axis=(0, 1)) / shape.shade.mean()
    colour = 0.25 * surface.colour + 0.75 * shaded(mean, shape.shade)
    turned = mean.sum() * paint(rng, (10, 110), (0.6, 0.9), (0.9, 1))
    ripe = per_piece(rng, shape.piece, 0, 1) * rng.uniform(0, 1) ** 2
    veins = leaf_veins(1.8 * shape.u / zoom, 1.8 * shape.v / zoom)
    colour = shaded(mix(colour, shaded(turned, shape.shade), ripe), 2 + 1.6 * veins)
    tilt = 0.15 * surface.tilt - slope(0.15 * zoom * veins)
    return surface._replace(colour=colour, tilt=tilt, roughness=rng.uniform(0.35, 0.6), glow=0.15)


def _reduced(surface: Surface, canvas: int) -> Surface:
    """Averages the oversampled maps down. Heights are picked instead, which keeps cliffs sharp."""
    small = Surface(*(cv2.resize(x, (canvas,) * 2, interpolation=cv2.INTER_AREA) for x in surface))
    height = surface.height[::_OVERSAMPLING, ::_OVERSAMPLING] / _OVERSAMPLING
    return small._replace(height=height - np.median(height))
