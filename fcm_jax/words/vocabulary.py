"""Common materials, each with the words that describe it. The lists are model-written.

A class that has one of a material's names gets all its words. Materials that no one asks for stand
for "other". After a change, run `python -m fcm_jax.words.embeddings`.
"""

from pathlib import Path
from typing import NamedTuple

from fcm_jax.text import normalize_name

TEMPLATES = ("a photo of {}.", "this is made of {}.")

_TABLE = """
fabric, textile, cloth: clothing, carpet, blanket, curtain, towel, pillow, knitted wool, denim, rug
foliage, vegetation, plants: leaves, grass, trees, bushes, flowers, moss, forest, lawn
fur, fleece: animal fur, faux fur, fluffy plush, furry animal, cat,
    dog, horse, cow, bear, sheep, zebra, giraffe
glass: window, glassware, mirror, glass bottle, glass vase, frosted glass
leather: leather upholstery, suede, leather bag
metal: stainless steel, chrome, rusty iron, brass, aluminium, cutlery, metal pipe,
    painted metal
paper: cardboard, books, printed page, napkin, newspaper, paper towel,
    crumpled paper, paper bag, tissue paper
plastic: plastic container, plastic bag, plastic toy, plastic bottle, plastic wrap,
    moulded plastic, plastic chair, polyethylene, vinyl, computer keyboard, remote control
sky: clouds, blue sky, overcast sky, night sky
stone, rock: gravel, marble, granite, stone wall, pebbles, boulder, paving stones
water: sea, river, lake, waves, pool of water, water surface, fountain, puddle
wood, timber: wooden planks, wooden floor, tree bark, wooden furniture, wood grain
asphalt, tarmac: road surface
brick, bricks: brick wall, brickwork
ceramic, ceramics: porcelain, pottery, ceramic tiles, tiled wall, plate, toilet
concrete, cement: concrete wall
fire: flames
foam: sponge
food: fruit, vegetables, cake, pizza, bread, meat, sandwich
hair: human hair
ice: icicles
plaster: painted wall, ceiling
rubber: tyre
sand: sandy beach
skin: human skin, face, hands
snow: snowy ground
soil, dirt: mud, bare ground
vehicle: car, bus, truck, train, motorcycle, bicycle, boat
nothing: blank image, random noise
"""


class Material(NamedTuple):
    names: tuple[str, ...]
    words: tuple[str, ...]
    """The names, and kinds of it or things that are made of it."""


def _parse(line: str) -> Material:
    names, more = (tuple(part.split(", ")) for part in line.split(": "))
    return Material(names, names + more)


MATERIALS = tuple(map(_parse, _TABLE.strip().replace("\n   ", "").splitlines()))
WORDS = tuple(word for material in MATERIALS for word in material.words)

_LINES = Path(__file__).with_name("translations.txt").read_text("utf-8").splitlines()
TRANSLATIONS = {
    normalize_name(word): material.names[0]
    for material in (_parse(line) for line in _LINES if not line.startswith("#"))
    for word in material.words
}
