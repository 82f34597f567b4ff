"""Materials of the outdoors: foliage, sky, stone, water and wood."""

import numpy as np
from numpy.random import Generator

from fcm_jax.synthesis import shapes
from fcm_jax.synthesis.fields import (
    Field,
    axes,
    cells,
    look_up,
    mix,
    noise,
    paint,
    per_piece,
    shaded,
    slope,
    step,
    wave,
)
from fcm_jax.synthesis.surface import Surface

_HORIZON = -400.0
"""The height of the sky: far enough back that its disparity is that of infinity."""


def foliage(rng: Generator, size: int) -> Surface:
    """Layers of veined leaves: green, grey, purple or in autumn colours."""
    bush = shapes.leaves(rng, size)
    hue = ((70, 150), (70, 150), (40, 100), (-10, 55), (-35, 20))[rng.integers(5)]
    old, young = (paint(rng, hue, (0.15, 0.75), (0.45, 0.85)) for _ in range(2))
    colour = mix(old, young, per_piece(rng, bush.piece, 0, 1))
    veins = leaf_veins(bush.u, bush.v)
    brightness = bush.shade * per_piece(rng, bush.piece, 0.7, 1.2) * (1 + 0.6 * veins)
    return Surface(shaded(colour, brightness), bush.height, roughness=0.45, gloss=0.03 * bush.shade)


def leaf_veins(u: Field, v: Field) -> Field:
    """1 on a leaf's midrib, less on the veins that branch from it."""
    return np.maximum(step(np.abs(v), 1, 0.2), 0.4 * step(wave((u - np.abs(v)) / 5), 0.4, 1))


def sky(rng: Generator, size: int) -> Surface:
    """Clouds at infinity, on a clear, overcast or evening sky."""
    weather = rng.choice(["clear", "overcast", "evening"], p=[0.45, 0.3, 0.25])
    if weather == "clear":
        zenith, low = paint(rng, (200, 230), (0.3, 0.65), (0.6, 0.9)), (195, 220)
    elif weather == "overcast":
        zenith, low = paint(rng, (190, 260), (0, 0.2), (0.45, 0.75)), (190, 260)
    else:
        zenith, low = paint(rng, (215, 290), (0.15, 0.45), (0.45, 0.8)), (0, 45)
    haze = paint(rng, low, (0.25, 0.6) if weather == "evening" else (0, 0.25), (0.65, 0.9))
    air = mix(zenith, haze, step(axes(size)[1], -120, 160))
    density = noise(rng, size, rng.uniform(10, 18), stretch=1.8, octaves=5, falloff=0.56)
    edge = rng.uniform(-0.8, 0.4)
    cover = step(density, edge, edge + rng.uniform(0.9, 2))
    # A cloud is bright on top and grey below, where more of it lies towards the sun.
    above = np.pad(density, ((4, 0), (0, 0)), "edge")[:size]
    lit = np.clip(0.9 + 0.16 * (density - above) - 0.2 * step(density, edge + 1, edge + 3), 0, 2)
    cloud = shaded(0.55 + 0.45 * haze / haze.max(), lit)
    return Surface(mix(air, cloud, cover), np.full((size, size), _HORIZON), glow=1.0)


def stone(rng: Generator, size: int) -> Surface:
    """Speckled or veined rock, as rough blocks or pebbles."""
    body = shapes.rocks(rng, size) if rng.random() < 0.7 else shapes.pebbles(rng, size, 1.3)
    hue = (10, 55) if rng.random() < 0.65 else (0, 360)
    first, second = (paint(rng, hue, (0, 0.3 if hue[0] else 0.15), (0.4, 0.8)) for _ in range(2))
    mottle = noise(rng, size, 7, octaves=4, falloff=0.8)
    crystals = noise(rng, size, rng.uniform(0.55, 0.95))
    speckle = 1 + rng.uniform(0.5, 1) * (
        step(crystals, 0.6, 1.4) - 0.8 * step(crystals, -0.4, -1.2)
    )
    veins = step(
        np.abs(noise(rng, size, 16, stretch=2, angle=rng.uniform(0, 3), octaves=4)), 0.1, 0
    )
    brightness = speckle * np.exp(0.2 * mottle) * (1 + rng.uniform(-0.5, 0.9) * veins)
    colour = mix(first, second, per_piece(rng, body.piece, 0, 0.6) + 0.4 * step(mottle, -1, 1))
    return Surface(
        shaded(colour, brightness * body.shade),
        body.height,
        slope(0.35 * noise(rng, size, 1.6, octaves=2)),
        roughness=0.75,
        gloss=0.025,
    )


def water(rng: Generator, size: int) -> Surface:
    """Ripples seen at a slant, which mirror the sky on their backs and show the depths in front."""
    angle = rng.normal(0, 0.15)
    x, y = axes(size, angle)
    scale = rng.uniform(1.9, 3.2)
    ripples = noise(rng, size, scale, stretch=rng.uniform(2.5, 4), angle=angle)
    swell = noise(rng, size, 3 * scale, stretch=3, angle=angle)
    from_drop = np.hypot(x - rng.uniform(-1, 1) * size, 2.2 * (y - rng.uniform(-0.6, 0.6) * size))
    rings = wave(from_drop / (9 * scale)) * step(from_drop, 130, 20)
    waves = scale * (0.3 * ripples + 0.55 * swell + 0.3 * rings)
    hue = (170, 225) if rng.random() < 0.65 else (25, 170)
    depths = paint(rng, hue, (0.1, 0.7), (0.25, 0.55))
    mirrored_sky = paint(
        rng, (180, 240) if rng.random() < 0.75 else (10, 50), (0, 0.35), (0.7, 0.95)
    )
    facing_away = step(slope(waves)[..., 1], rng.uniform(-0.3, -0.1), rng.uniform(0.25, 0.5))
    return Surface(
        mix(depths, mirrored_sky, 0.85 * facing_away**1.5),
        waves + 0.3 * y,
        roughness=0.14,
        gloss=0.05,
        clear=0.12,
        glow=0.5,
    )


def wood(rng: Generator, size: int) -> Surface:
    """Boards cut through growth rings, with pores and knots: bare, stained or weathered."""
    boards = shapes.planks(rng, size)
    u = boards.u + per_piece(rng, boards.piece, 0, 500)
    v = boards.v + per_piece(rng, boards.piece, 0, 500)
    knots = step(cells(rng, u / 150, v / 70).centre, 0.25, 0) ** 2
    drift = look_up(noise(rng, 128, 7), u / 7, v / 1.6)
    years = (v + rng.uniform(3, 7) * drift + 16 * knots) / rng.uniform(5.5, 10)
    late_wood = step(years % 1, 0.2, 0.85) * step(years % 1, 1, 0.85)
    pores = look_up(noise(rng, 128, 0.6), u / 14, v + 2 * drift)
    if rng.random() < 0.8:
        stain = paint(rng, (12, 42), (0.1, 0.65), (0.45, 0.9))
    else:
        stain = paint(rng, saturation=(0.05, 0.3), value=(0.45, 0.8))
    dark = np.clip(rng.uniform(0.55, 0.9) * late_wood + 0.15 * pores + 0.9 * knots, -0.3, 1.1)
    colour = mix(stain, 0.42 * stain**1.25, dark)
    return Surface(
        shaded(colour, boards.shade * per_piece(rng, boards.piece, 0.75, 1.1) * (1 + 0.07 * drift)),
        boards.height,
        slope(0.08 * pores - 0.15 * late_wood),
        roughness=rng.uniform(0.4, 0.7),
        gloss=0.03,
    )
