"""Ships a run's best step: `python -m fcm_jax.runs.ship RUN --out fcm_jax/runs/weights/NAME`."""

import dataclasses
import shutil
from pathlib import Path

import tyro

from fcm_jax.runs import shipped
from fcm_jax.runs.folder import CONFIG, SPLIT
from fcm_jax.runs.stored import read_model


def ship(run: Path, /, out: Path = shipped.FOLDER / shipped.DEFAULT) -> None:
    """Copies the weights as they are, and the run's records less the paths of its data."""
    stored = read_model(run)
    data, description = stored.config.data, stored.config.data.description
    names = tuple(Path(location).name for location in data.locations)
    for location, name in zip(data.locations, names, strict=True):
        description = description.replace(f"folder {location}:", f"{name}:")
    data = dataclasses.replace(data, locations=names, description=description)
    out.mkdir(parents=True, exist_ok=True)
    (out / CONFIG).write_text(dataclasses.replace(stored.config, data=data).to_json())
    shutil.copyfile(stored.split_file, out / SPLIT)
    history = [x for x in stored.history if "validation_loss" in x and x["step"] <= stored.step]
    shipped.write_head(out, stored.params, history)


if __name__ == "__main__":
    tyro.cli(ship)
