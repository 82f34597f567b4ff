"""Pastes things from the Flickr Material Database onto plain boards, which are labelled "other".

    python datasets/backdrops.py FMD OUT

Ordinary photographs seldom label a blank background, so a model that learns from them alone gives
the board the material of the thing on it. The shipped models train on this folder too.
"""

from pathlib import Path

import cv2
import numpy as np
import tyro
from jaxtyping import Float

from fcm_jax.lightfield import palette

NEW_MATERIALS = "Brick Ceramic Concrete Food Hair Plaster Rubber Skin Snow Soil"
MATERIALS = (*palette.MATERIALS, *NEW_MATERIALS.split())
THINGS = ("Glass", "Metal", "Paper", "Plastic") * 2 + ("Fabric", "Leather", "Wood", "Stone")
HEIGHT, WIDTH = 384, 512
UNKNOWN = 255

Plane = Float[np.ndarray, "H W"]
Colours = Float[np.ndarray, "H W 3"]


def main(fmd: Path, out: Path, /, count: int = 180) -> None:
    """Writes a scene folder: images/, labels/ and classes.csv."""
    rng = np.random.default_rng(0)
    for folder in ("images", "labels"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    # With every class listed, "other" speaks against all of them in a mix of sources.
    rows = [f"{label},{name}\n" for label, name in enumerate(["other", *MATERIALS])]
    (out / "classes.csv").write_text("".join(["value,class\n", *rows, f"{UNKNOWN},ignore\n"]))
    unused = {name: whole_things(fmd, name, rng) for name in dict.fromkeys(THINGS)}
    for number in range(count):
        material = THINGS[number % len(THINGS)]
        thing, cover = place(*unused[material].pop(), rng)
        picture = photograph(thing, cover, material == "Glass", rng)
        labels = np.full(cover.shape, UNKNOWN, np.uint8)
        labels[cv2.blur(cover, (9, 9)) > 0.99] = MATERIALS.index(material) + 1
        labels[cv2.blur(cover, (15, 15)) < 0.01] = 0
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 95))]
        cv2.imwrite(str(out / f"images/{number:03}.jpg"), picture.astype(np.uint8), quality)
        cv2.imwrite(str(out / f"labels/{number:03}.png"), labels)


def whole_things(fmd: Path, material: str, rng: np.random.Generator) -> list[tuple[Path, Path]]:
    """Pictures and their masks. Those whose thing the frame cuts least come last."""

    def share_of_the_frame(mask: Path) -> float:
        inside = cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) > 127
        return np.r_[inside[2], inside[-3], inside[:, 2], inside[:, -3]].mean()

    masks = rng.permutation(sorted((fmd / "mask" / material.lower()).iterdir())).tolist()
    masks.sort(key=share_of_the_frame, reverse=True)
    return [(next((fmd / "image" / material.lower()).glob(f"{m.stem}.*")), m) for m in masks]


def place(picture: Path, mask: Path, rng: np.random.Generator) -> tuple[Colours, Plane]:
    """The thing and how much of each pixel it covers, at a random size, angle and place."""
    colours = cv2.imread(str(picture)).astype(np.float32)
    inside = cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) > 127
    centre = np.argwhere(inside).mean(0)[::-1]
    scale = np.sqrt(rng.uniform(0.2, 0.7) ** 2 * HEIGHT * WIDTH / inside.sum())
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 50), min(scale, 1.5))
    matrix[:, 2] += rng.normal(0.5, 0.1, 2) * (WIDTH, HEIGHT) - centre
    thing, cover = (
        cv2.warpAffine(part, matrix, (WIDTH, HEIGHT)) for part in (colours, inside.astype("f4"))
    )
    return thing, cv2.erode(cv2.GaussianBlur(cover, (0, 0), 0.8), None)


def photograph(thing: Colours, cover: Plane, is_clear: bool, rng: np.random.Generator) -> Colours:
    """The thing on a pale board, under uneven light, with its shadow and the camera's noise."""
    clouds = cv2.resize(rng.normal(size=(3, 4)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    light = np.minimum(1 + rng.uniform(0.02, 0.16) * clouds, 1.08)
    shift = np.c_[np.eye(2), rng.normal(0, 18, 2)]
    shadow = cv2.warpAffine(cover, shift, (WIDTH, HEIGHT))
    light *= 1 - rng.uniform(0.1, 0.7) * cv2.GaussianBlur(shadow, (0, 0), rng.uniform(3, 22))
    board = light[..., None] * rng.uniform(150, 240) * rng.normal(1, 0.03, 3)
    opacity = cover[..., None] * (rng.uniform(0.55, 1) if is_clear else 1)
    picture = cv2.GaussianBlur(opacity * thing + (1 - opacity) * board, (0, 0), rng.uniform(0.3, 1))
    return (picture + rng.normal(0, rng.uniform(0, 1.5), picture.shape)).clip(0, 255).round()


if __name__ == "__main__":
    tyro.cli(main)
