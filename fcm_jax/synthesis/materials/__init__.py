"""Procedural materials. Each is a function of a random generator and a canvas size."""

from collections.abc import Callable

from numpy.random import Generator

from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.synthesis.materials import glossy, natural, soft
from fcm_jax.synthesis.surface import Surface

PROCEDURAL: dict[str, Callable[[Generator, int], Surface]] = {
    "Fabric": soft.fabric,
    "Foliage": natural.foliage,
    "Fur": soft.fur,
    "Glass": glossy.glass,
    "Leather": soft.leather,
    "Metal": glossy.metal,
    "Paper": soft.paper,
    "Plastic": glossy.plastic,
    "Sky": natural.sky,
    "Stone": natural.stone,
    "Water": natural.water,
    "Wood": natural.wood,
    OTHER_NAME: soft.sponge,
}
