"""Reliefs that materials are laid on. `zoom` enlarges one; the canvas only shows more of it."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from numpy.random import Generator

from fcm_jax.synthesis.fields import (
    Field,
    any_angle,
    axes,
    blur,
    cells,
    dome,
    noise,
    per_piece,
    step,
    turn,
    wave,
)


class Shape(NamedTuple):
    """A relief made of one or more pieces."""

    height: Field
    u: Field
    """Texture coordinate along the piece, in pixels."""
    v: Field
    """Texture coordinate across it."""
    piece: Int[np.ndarray, "H W"]
    shade: Field
    """1 in the open, less in gaps and deep in a heap."""


class Heap(NamedTuple):
    """Flat pieces dropped on each other, as seen from above."""

    piece: Int[np.ndarray, "H W"]
    level: Field
    """From 0 on the ground to 1 on the top piece."""
    along: Field
    """From -1 to 1 over the piece's length."""
    across: Field
    """From -1 to 1 over its greatest width."""
    scale: Field
    """The piece's size, relative to the usual one."""


def heap(
    rng: Generator,
    size: int,
    outline: Float[np.ndarray, "corners 2"],
    half_size: tuple[float, float],
    layers: float,
    spread: float = math.pi,
) -> Heap:
    """Drops copies of an outline within -1..1, turned by up to `spread`, about `layers` deep."""
    length, width = half_size
    count = int(layers * (size + 2 * length) ** 2 / (3 * length * width)) + 2
    x, y = rng.uniform(-length, size + length, (2, count)).astype(np.float32)
    angle = (any_angle(rng) + rng.uniform(-spread, spread, count)).astype(np.float32)
    scale = rng.uniform(0.7, 1.3, count).astype(np.float32)
    cos, sin = np.cos(angle), np.sin(angle)
    along, across = outline.T[..., None] * np.reshape(half_size, (2, 1, 1)) * scale
    corners = np.stack([x + cos * along - sin * across, y + sin * along + cos * across]).T
    piece = np.zeros((size, size), np.int32)
    for index, polygon in enumerate(np.ascontiguousarray(16 * corners, np.int32)[1:], start=1):
        cv2.fillPoly(piece, [polygon], (index,), shift=4)
    down, right = np.indices((size, size), np.float32)
    right, down = (right - x[piece]) / scale[piece], (down - y[piece]) / scale[piece]
    on_piece = piece > 0
    return Heap(
        piece,
        piece.astype(np.float32) / count,
        on_piece * (cos[piece] * right + sin[piece] * down) / length,
        on_piece * (cos[piece] * down - sin[piece] * right) / width,
        scale[piece],
    )


def slab(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """A nearly flat sample, seen in perspective from up to about 50 degrees off its normal."""
    x, y = axes(size, rng.normal(0, 0.3))
    slant = rng.uniform(0, 1.2)
    distance = 1 / (1 + 0.6 * slant * y / size)
    u, v = turn(x * distance, y * distance * math.hypot(1, slant), any_angle(rng))
    return _whole(slant * y + 1.5 * zoom * noise(rng, size, 20 * zoom), u, v)


def drape(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Soft folds that run roughly one way, with sharp valleys between them."""
    angle = any_angle(rng)
    folds = noise(rng, size, zoom * rng.uniform(8, 13), stretch=rng.uniform(2, 5), angle=angle)
    swell = noise(rng, size, 14 * zoom, stretch=2, angle=angle + rng.uniform(-0.8, 0.8))
    height = zoom * (rng.uniform(8, 16) * np.sqrt(folds**2 + 0.03) + 4 * swell)
    u, v = axes(size, angle + rng.normal(0, 0.4))
    return _whole(height, u + 0.2 * height, v + 3 * zoom * folds)


def crumple(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Flat facets that meet in straight creases."""
    x, y = axes(size)
    height = np.zeros_like(x)
    strength = rng.uniform(0.35, 0.65)
    for spacing in (55 * zoom, 27 * zoom, 13 * zoom):
        # Coarser creases bend the finer ones, which hides the lattice.
        u, v = turn(x + 0.8 * height, y - 0.8 * height, any_angle(rng))
        height += strength * spacing * _facets(rng, u, v, spacing)
        strength *= 0.75
    u, v = turn(x, y, rng.normal(0, 0.5))
    return _whole(height, u + 0.3 * height, v + 0.4 * height)


def _facets(rng: Generator, u: Field, v: Field, spacing: float) -> Field:
    """Random heights on a skewed lattice of triangles, joined by planes."""
    u, v = (u + 0.58 * v) / (1.15 * spacing), v / spacing
    u, v = u - u.min() + rng.random(), v - v.min() + rng.random()
    corners = rng.uniform(-1, 1, (int(v.max()) + 2, int(u.max()) + 2)).astype(np.float32)
    column, row = u.astype(np.intp), v.astype(np.intp)
    u, v = u - np.floor(u), v - np.floor(v)
    side = np.where(u > v, corners[row, column + 1], corners[row + 1, column])
    start, end = corners[row, column], corners[row + 1, column + 1]
    return start + (side - start) * np.maximum(u, v) + (end - side) * np.minimum(u, v)


def sheets(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Curled rectangles lying on each other."""
    length, width = 56 * zoom, 40 * zoom
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    pile = heap(rng, size, square, (length, width), layers=5, spread=rng.uniform(0.2, 1.2))
    rank = np.unique(pile.piece, return_inverse=True)[1].astype(np.float32)
    curl = per_piece(rng, pile.piece, -4, 12) * (pile.along + 0.4 * pile.across) ** 2
    x, y = axes(size)
    ground = pile.piece == 0
    return Shape(
        zoom * (30 * rank / (rank.max() + 4) + curl),
        np.where(ground, x, pile.along * length),
        np.where(ground, y, pile.across * width),
        pile.piece,
        np.ones_like(x),
    )


def leaves(rng: Generator, size: int, zoom: float = 1.0, slenderness: float = 1.0) -> Shape:
    """Layers of pointed leaves, each folded along its midrib at v = 0."""
    length = zoom * rng.uniform(9, 17)
    width = length * rng.uniform(0.28, 0.6) / slenderness
    t = np.linspace(-1, 1, 17)
    edge = (1 - t**2) * (1 - rng.uniform(0, 0.45) * t)
    outline = np.stack([np.r_[t, t[::-1]], np.r_[edge, -edge[::-1]]], axis=1)
    pile = heap(
        rng,
        size,
        outline,
        (length, width),
        layers=3.5,
        spread=rng.uniform(0.8, 3.2) / slenderness**0.6,
    )
    u, v = pile.along * length, pile.across * width
    lean = per_piece(rng, pile.piece, -0.5, 0.5) * u + per_piece(rng, pile.piece, -0.6, 0.6) * v
    form = 0.45 * np.abs(v) - 0.3 * v * pile.across - 0.2 * u * pile.along
    shade = np.where(pile.piece > 0, 0.2 + 0.8 * pile.level**1.5, 0.04)
    return Shape(45 * zoom / slenderness**0.5 * pile.level + lean + form, u, v, pile.piece, shade)


def blades(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Long narrow leaves, as of grass or reeds."""
    return leaves(rng, size, 2.5 * zoom, slenderness=7)


def pebbles(rng: Generator, size: int, zoom: float = 1.0, oval: float = 0.7) -> Shape:
    """A heap of rounded bodies, `oval` times as wide as long."""
    length = zoom * rng.uniform(17, 28)
    t = np.linspace(0, math.tau, 28, endpoint=False)
    pile = heap(rng, size, np.stack([np.cos(t), np.sin(t)], 1), (length, oval * length), 3.5)
    radius = np.hypot(pile.along, pile.across)
    bulge = 0.8 * oval * length * pile.scale * dome(0.96 * radius) * (pile.piece > 0)
    unroll = length * (1 + 0.3 * radius**2)
    shade = np.where(pile.piece > 0, 0.4 + 0.6 * pile.level, 0.08)
    height = 30 * zoom * pile.level + bulge
    return Shape(height, pile.along * unroll, oval * pile.across * unroll, pile.piece, shade)


def rods(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """A heap of cylinders with round ends."""
    width = zoom * rng.uniform(8, 14)
    length = width * rng.uniform(2.5, 6)
    t = np.linspace(-math.pi / 2, math.pi / 2, 9)
    cap = np.stack([1 + (np.cos(t) - 1) * width / length, np.sin(t)], axis=1)
    pile = heap(rng, size, np.r_[cap, -cap], (length, width), 3, spread=rng.uniform(0.2, 2))
    past_end = np.maximum((np.abs(pile.along) - 1) * length / width + 1, 0)
    bulge = width * pile.scale * dome(0.95 * np.hypot(past_end, pile.across)) * (pile.piece > 0)
    v = width * np.arcsin(np.clip(0.95 * pile.across, -1, 1))
    shade = np.where(pile.piece > 0, 0.45 + 0.55 * pile.level, 0.1)
    return Shape(32 * zoom * pile.level + bulge, pile.along * length, v, pile.piece, shade)


def vessels(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Rows of turned bodies, such as bottles, pots and balusters, with waists and rings."""
    u, v = axes(size, math.pi / 2 + rng.normal(0, 0.25))
    width = zoom * rng.uniform(17, 30)
    shape = Shape(0 * u - 2.5 * width, u, v, np.zeros(u.shape, np.int32), 0 * u + 0.3)
    for row in range(2):
        place = v / (2 * width) + row / 2 + rng.uniform(0, 0.2)
        piece = 2 * np.floor(place - math.floor(place.min())).astype(np.int32) + row + 1
        t = u / (width * per_piece(rng, piece, 3.5, 7)) + per_piece(rng, piece, 0, 1)
        rings = step(wave(rng.uniform(3, 6) * t), 0.5, 1) * step(wave(t + 0.3), 0, 0.4)
        radius = 0.7 + 0.2 * np.tanh(2 * wave(t)) + 0.04 * wave(2 * t + 0.2) + 0.06 * rings
        across = (2 * (place % 1) - 1) / radius
        height = width * (radius * dome(0.98 * across) + row - 1)
        around = width * np.arcsin(np.clip(across, -1, 1))
        body = Shape(height, u, around, piece, 0 * u + 0.75 + 0.25 * row)
        covers = np.abs(across) < 1
        shape = Shape(*(np.where(covers, new, old) for new, old in zip(body, shape, strict=True)))
    return shape


def dishes(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Overlapping lids and bowls, with concentric ridges that u runs around."""
    width = zoom * rng.uniform(35, 60)
    t = np.linspace(0, math.tau, 64, endpoint=False)
    oval = rng.uniform(0.7, 1)
    pile = heap(rng, size, np.stack([np.cos(t), np.sin(t)], 1), (width, oval * width), 4.5)
    radius = np.hypot(pile.along, pile.across)
    ridges = np.tanh(3 * wave(radius * per_piece(rng, pile.piece, 1.5, 3.5)))
    bowl = per_piece(rng, pile.piece, -0.35, 0.35) * (1 - radius**2)
    rim = 0.07 * dome((radius - 0.93) / 0.08)
    height = width * (0.9 * pile.level + bowl + rim + 0.022 * ridges)
    around = 0.5 * width * np.arctan2(pile.across, pile.along)
    shade = np.where(pile.piece > 0, 0.6 + 0.4 * pile.level, 0.15)
    return Shape(height, around, width * radius, pile.piece, shade)


def planks(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Boards side by side, with bevelled edges and dark joints."""
    u, v = axes(size, any_angle(rng))
    width = zoom * rng.uniform(35, 90)
    place = v / width + rng.random()
    piece = np.floor(place - math.floor(place.min())).astype(np.int32)
    inside = width * (0.5 - np.abs(place % 1 - 0.5)) / zoom
    height = per_piece(rng, piece, 0, 4) + 2 * step(inside, 0, 3)
    height += rng.uniform(0, 0.15) * width / zoom * dome(1.8 * (place % 1 - 0.5))
    return Shape(zoom * height, u, v, piece, 0.15 + 0.85 * step(inside, 0.2, 1.4))


def rocks(rng: Generator, size: int, zoom: float = 1.0) -> Shape:
    """Rough blocks with cracks between them."""
    u, v = axes(size, rng.normal(0, 0.4))
    width = zoom * rng.uniform(35, 90)
    rough = noise(rng, size, 9 * zoom, octaves=4, falloff=0.48)
    blocks = cells(rng, (u + 2 * zoom * rough) / (1.4 * width), (v + 1.5 * zoom * rough) / width)
    inside = blocks.border * width / zoom
    lean = per_piece(rng, blocks.piece, -0.25, 0.25) * width * blocks.centre
    height = zoom * (9 * np.tanh(inside / 9) + 2.2 * rough + per_piece(rng, blocks.piece, 0, 7))
    shade = 0.2 + 0.8 * step(inside, 0, 3.5)
    return Shape(blur(height + lean, 0.6), u, v, blocks.piece, shade)


def _whole(height: Field, u: Field, v: Field) -> Shape:
    return Shape(height, u, v, np.zeros(height.shape, np.int32), np.ones_like(height))
