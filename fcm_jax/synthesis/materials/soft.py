"""Materials that bend: fabric, fur, leather, paper, and a sponge to stand for "other"."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from fcm_jax.synthesis import shapes
from fcm_jax.synthesis.fields import (
    Colours,
    Field,
    any_angle,
    axes,
    blur,
    cells,
    dome,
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

_LETTERS = np.array(list("eeettaaooiinnsshhrrdlcumwfgypbvk      "))


def fabric(rng: Generator, size: int) -> Surface:
    """Woven or knitted cloth in folds: plain, striped or checked."""
    cloth = shapes.drape(rng, size)
    pitch = rng.uniform(4.2, 6)
    u = (cloth.u + 0.35 * noise(rng, size, 3)) / pitch
    v = (cloth.v + 0.35 * noise(rng, size, 3)) / pitch
    threads = (_plain_weave, _twill, _knit)[rng.integers(3)](u, v)
    slubs = per_piece(rng, np.floor(v).astype(int), 0.88, 1.12) + 0.08 * noise(rng, size, 0.5)
    colour = shaded(_dyed(rng, u, v), (0.3 + 0.9 * threads) * slubs)
    return Surface(colour, cloth.height, slope(0.5 * threads), 0.85, gloss=0.01, sheen=0.6)


def _plain_weave(u: Field, v: Field) -> Field:
    over = wave(u / 2 - 0.25) * wave(v / 2 - 0.25)
    warp, weft = np.abs(wave(u / 2 - 0.25)), np.abs(wave(v / 2 - 0.25))
    return np.maximum(warp * (0.3 + 0.7 * over), weft * (0.3 - 0.7 * over))


def _twill(u: Field, v: Field) -> Field:
    return (0.5 + 0.5 * wave((u + v) / 1.4)) * (0.7 + 0.3 * wave(1.2 * v))


def _knit(u: Field, v: Field) -> Field:
    from_seam = np.abs(v / 1.8 % 1 - 0.5)
    return np.sqrt(np.abs(wave(from_seam - 0.25))) * (0.6 + 0.4 * wave(u + 1.8 * from_seam))


def _dyed(rng: Generator, u: Field, v: Field) -> Colours:
    ground, figure = paint(rng), paint(rng, saturation=(0, 0.6))
    repeat, edge = rng.uniform(4, 12), rng.uniform(0, 0.6)
    stripes, bars = (step(wave(t / repeat), edge - 0.1, edge + 0.1) for t in (u, v))
    return mix(ground, figure, (0 * u, 0 * u, stripes, (stripes + bars) / 2)[rng.integers(4)])


def fur(rng: Generator, size: int) -> Surface:
    """Tufts of hairs that follow a flow, over a rounded body."""
    flow = any_angle(rng) + rng.uniform(0.25, 0.6) * noise(rng, size, 16)
    hairs = _hairs(rng, flow)
    dyed = rng.random() < 0.25
    coat = paint(rng) if dyed else paint(rng, (15, 45), (0, 0.6), (0.35, 0.9))
    patches = step(noise(rng, size, 14), -0.8, 1.2) * rng.uniform(0, 0.8)
    colour = mix(coat, paint(rng, (15, 45), (0, 0.5), (0.2, 0.95)), patches)
    return Surface(
        shaded(colour, 0.12 + 1.2 * hairs**1.6),
        5 * noise(rng, size, 18) + 9 * blur(hairs, 1.5),
        slope(0.6 * hairs),
        roughness=0.5,
        gloss=0.03 * hairs,
        grain=0.8 * np.stack([np.cos(flow), np.sin(flow)], axis=-1),
        sheen=0.7,
    )


def _hairs(rng: Generator, flow: Field) -> Field:
    """How high the topmost hair lies at each pixel, from 0 to 1."""
    size, length = len(flow), rng.uniform(14, 26)
    layers, per_tuft = 8, 7
    tufts = (layers, int((size + 2 * length) ** 2 / (26 * length)) + 1, 1)
    root = rng.uniform(-length, size + length, (*tufts, 2))
    column, row = np.moveaxis(np.clip(root, 0, size - 1).astype(int), -1, 0)
    heading = flow[row, column] + rng.normal(0, rng.uniform(0.12, 0.35), tufts)
    heading = heading + rng.normal(0, 0.1, (*tufts[:2], per_tuft))
    t = np.linspace(0, 1, 4)
    bent = heading[..., None] + rng.normal(0, 0.3, tufts)[..., None] * t
    path = length * t[:, None] * np.stack([np.cos(bent), np.sin(bent)], axis=-1)
    # Hairs start apart and gather towards the tuft's tip.
    apart = rng.normal(0, 3.2, (*heading.shape, 1, 2)) * (1 - 0.6 * t[:, None])
    points = (16 * (root[..., None, :] + path + apart)).astype(np.int32)
    canvas = np.full((size, size), 40, np.uint8)
    for layer, strands in enumerate(points):
        for part, tone in ((strands[:, ::2], 1.0), (strands[:, 1::2], 0.6)):
            level = 255 * tone * (layer + 3) / (layers + 2)
            cv2.polylines(canvas, list(part.reshape(-1, 4, 2)), False, (level,), 1, cv2.LINE_AA, 4)
    return canvas.astype(np.float32) / 255


def leather(rng: Generator, size: int) -> Surface:
    """Pebbled hide with a waxy gloss, soft wrinkles and often a stitched seam."""
    hide = shapes.drape(rng, size, zoom=1.6)
    pitch = rng.uniform(5, 7.5)
    wobble = 0.7 * noise(rng, size, 2)
    grain = cells(rng, (hide.u + wobble) / (1.25 * pitch), (hide.v - wobble) / pitch)
    pebbling = np.tanh(grain.border / 0.22)
    tanned = rng.random() < 0.6
    dye = paint(rng, (5, 40), (0.2, 0.7), (0.25, 0.7)) if tanned else paint(rng, value=(0.2, 0.7))
    colour = shaded(dye, (0.55 + 0.5 * pebbling) * (1 + 0.08 * noise(rng, size, 8)))
    from_seam = np.abs(hide.v - rng.uniform(-0.9, 0.9) * size)
    stitches = step(np.abs(from_seam - 6), 1.3, 0.5) * step(wave(hide.u / 7), -0.7, -0.2)
    return Surface(
        mix(colour, 0.6 * np.sqrt(dye), stitches),
        0.45 * hide.height - 4 * step(from_seam, 4, 0),
        slope(rng.uniform(0.45, 0.7) * pebbling + stitches),
        roughness=rng.uniform(0.38, 0.5),
        gloss=0.02 + 0.04 * pebbling,
    )


def paper(rng: Generator, size: int) -> Surface:
    """Matte sheets, crumpled or stacked, most of them printed."""
    crumpled = rng.random() < 0.55
    sheet = shapes.crumple(rng, size) if crumpled else shapes.sheets(rng, size)
    stock = paint(rng, saturation=(0, 0.3), value=(0.7, 0.95))
    colour = shaded(stock, per_piece(rng, sheet.piece, 0.8, 1) + 0.015 * noise(rng, size, 0.6))
    if not crumpled or rng.random() < 0.7:
        ink = look_up(printed_page(rng, rng.uniform(8, 12)), sheet.u, sheet.v)
        colour = mix(colour, paint(rng, value=(0.05, 0.3)), ink * rng.uniform(0.75, 1))
    return Surface(colour, sheet.height, roughness=0.8, gloss=0.015)


def printed_page(rng: Generator, line_height: float) -> Field:
    """Ink cover of a repeating page of nonsense words."""
    lines, pitch = 16, round(line_height)
    page = np.zeros((2 * lines * pitch, 2 * lines * pitch), np.uint8)
    for line in range(lines):
        words = "".join(rng.choice(_LETTERS, 44 if rng.random() < 0.85 else 20)).capitalize()
        origin = (2, (2 * line + 1) * pitch + pitch // 2)
        cv2.putText(
            page, words, origin, cv2.FONT_HERSHEY_SIMPLEX, pitch / 17, (255,), 1, cv2.LINE_AA
        )
    ink = cv2.resize(page, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.minimum(ink.astype(np.float32) / 150, 1)


def sponge(rng: Generator, size: int) -> Surface:
    """Something porous, such as foam or bread, that is none of the twelve materials."""
    u, v = axes(size, any_angle(rng))
    pitch = rng.uniform(7, 13)
    pores = cells(rng, u / pitch, v / pitch)
    pits = dome(pores.centre / per_piece(rng, pores.piece, 0.1, 0.5))
    dye = paint(rng, saturation=(0.1, 0.6))
    colour = mix(dye, 0.7 * dye**1.2, step(noise(rng, size, 6, octaves=3), -1, 1))
    height = 3 * noise(rng, size, 12) - pitch / math.pi * pits
    return Surface(shaded(colour, 1 - 0.7 * pits), height, roughness=0.9, gloss=0.01)
