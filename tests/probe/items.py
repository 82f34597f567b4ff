"""Pictures without pixels, for tests of splits and SVMs."""

from pathlib import Path

from fcm_jax.data.scenes import Scene
from fcm_jax.probe.datasets import Item
from fcm_jax.probe.options import ProbeOptions


def item(name, label, dataset="a", group=None):
    """Pictures of one `group` are copies."""
    digest = f"{dataset}/{name}" if group is None else str(group)
    scene = Scene(name, str(label), digest, (1, 1), (1, 1), False, None)
    return Item(scene, label, Path(dataset), Path(dataset, name), None, digest)


def options(train=(), **given):
    return ProbeOptions(**{"train": list(train), "out": Path(), "alias": []} | given)
