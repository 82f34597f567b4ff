"""Materials that are known by what they mirror or let through: glass, metal and plastic."""

import numpy as np
from numpy.random import Generator

from fcm_jax.synthesis import shapes
from fcm_jax.synthesis.fields import look_up, noise, paint, shaded, slope
from fcm_jax.synthesis.surface import Surface


def glass(rng: Generator, size: int) -> Surface:
    """Bottles or marbles, clear or tinted, that bend what lies behind them."""
    body = shapes.vessels(rng, size) if rng.random() < 0.65 else shapes.pebbles(rng, size, oval=1)
    tint = paint(rng, hue=(20, 230), saturation=(0, 0.3), value=(0.95, 1))
    return Surface(
        tint,
        body.height,
        slope(0.2 * noise(rng, size, 4)),
        roughness=0.08,
        gloss=0.12,
        clear=1.0,
    )


def metal(rng: Generator, size: int) -> Surface:
    """Brushed or polished lids, pots and pipes of steel, brass, copper or anodised aluminium."""
    body = (shapes.dishes, shapes.dishes, shapes.vessels)[rng.integers(3)](rng, size, 1.3)
    alloy = (
        paint(rng, saturation=(0, 0.08), value=(0.7, 0.9)),
        paint(rng, (15, 50), (0.2, 0.5), (0.75, 0.95)),
        paint(rng, saturation=(0.1, 0.45), value=(0.6, 0.9)),
    )[rng.choice(3, p=[0.45, 0.3, 0.25])]
    marks = look_up(noise(rng, 128, 0.55), body.u / 40, body.v)
    brushing = rng.uniform(0.4, 1)
    across = slope(body.v)
    across /= np.linalg.norm(across, axis=-1, keepdims=True) + 1e-6
    return Surface(
        shaded(alloy, body.shade * (1 + 0.13 * brushing * marks)),
        body.height,
        0.025 * brushing * marks[..., None] * across,
        roughness=0.15 + 0.22 * brushing,
        metal=1.0,
        grain=0.85 * brushing * across[..., ::-1] * [1, -1],
    )


def plastic(rng: Generator, size: int) -> Surface:
    """Smooth moulded parts in a few flat colours, with white highlights."""
    body = (shapes.rods, shapes.rods, shapes.dishes)[rng.integers(3)](rng, size, 1.15)
    dyes = np.array([paint(rng, saturation=(0.1, 0.85), value=(0.6, 0.95)) for _ in range(3)])
    colour = dyes[body.piece % rng.integers(1, 4)]
    return Surface(
        shaded(colour, np.sqrt(body.shade)),
        body.height,
        roughness=rng.uniform(0.2, 0.3),
        gloss=0.06,
        glow=0.1,  # Light scatters inside plastic and fills its shadows.
    )
