"""Ships a run's best step: `python -m fcm_jax.runs.ship RUN --out fcm_jax/runs/weights/NAME`."""

import dataclasses
import shutil
from pathlib import Path

import tyro

from fcm_jax.lightfield.palette import MATERIALS
from fcm_jax.models.building import carry_over, output_names
from fcm_jax.runs import shipped
from fcm_jax.runs.folder import CONFIG, SPLIT
from fcm_jax.runs.stored import read_model


def ship(run: Path, /, out: Path = shipped.FOLDER / shipped.DEFAULT) -> None:
    """Copies the weights, and the run's records less the paths of its data.

    The twelve materials of the light-field dataset come first, so that they keep its label ids.
    """
    stored = read_model(run)
    data, description = stored.config.data, stored.config.data.description
    names = tuple(Path(location).name for location in data.locations)
    for location, name in zip(data.locations, names, strict=True):
        description = description.replace(f"folder {location}:", f"{name}:")
    data = dataclasses.replace(data, locations=names, description=description)
    classes = tuple(sorted(stored.config.classes, key=lambda name: name not in MATERIALS))
    config = dataclasses.replace(stored.config, data=data, classes=classes)
    new, old = (output_names(c.model, c.classes) for c in (config, stored.config))
    out.mkdir(parents=True, exist_ok=True)
    (out / CONFIG).write_text(config.to_json())
    shutil.copyfile(stored.split_file, out / SPLIT)
    history = [x for x in stored.history if "validation_loss" in x and x["step"] <= stored.step]
    shipped.write_head(out, carry_over(stored.params, stored.params, new, old), history)


if __name__ == "__main__":
    tyro.cli(ship)
