"""What the rest of the package knows about a model, and the table of models."""

import dataclasses
import functools
import importlib
import pkgutil
import runpy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fcm_jax.errors import InputError

if TYPE_CHECKING:
    from flax.linen import Module


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A model as `--model` names it. Each file in `models/` may list these as `SPECS`."""

    name: str
    patch: "type[Module] | None" = None
    """The subclass of `Model` that classifies patches, if there is one."""
    dense: "type[Module] | None" = None
    """The one for `--task segment`, if there is one."""
    converts: bool = False
    """Whether the dense module runs on the patch module's weights as they are."""
    views: Literal["slices", "grid", "center"] = "slices"
    """Which views it reads: the 4N - 3 of the four slices, all N x N, or the central one."""
    backbone: Literal["fine-tuned", "frozen"] | None = None
    """A fine-tuned backbone is a part of the module. A frozen one's features are its inputs."""
    detail: Callable[[int], int] | None = None
    """From a picture's longer side to the frozen backbone's cells along it. With this, the map
    joins an earlier block to the last, and a model of one view learns from single cells."""
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Its own defaults for `ModelConfig`. It takes `--zoom`, `--emphasis` and `--encoder` if they
    stand here."""
    recipe: Callable[[Any], Mapping[str, Any]] = lambda config: {}
    """From its `ModelConfig` to its own defaults for `TrainingRecipe`."""
    memory: int = 1
    """How many times FCM's memory it takes for each pixel read. Micro-batches shrink with it."""
    fine_tuning: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """What changes in its recipe when it starts from another run's weights."""


_PLUGGED_IN: dict[str, ModelSpec] = {}


def register_model(spec: ModelSpec) -> None:
    """Adds a model from outside the package, or replaces one that was added before."""
    if spec.name in _built_in():
        raise InputError(f"{spec.name} is a built-in model. Register yours under another name.")
    _PLUGGED_IN[spec.name] = spec


def plugged_in() -> tuple[ModelSpec, ...]:
    return tuple(_PLUGGED_IN.values())


def load_plugins(paths: Iterable[Path]) -> None:
    """Runs Python files that call `register_model`."""
    for path in map(Path.expanduser, paths):
        if not path.is_file() or path.suffix != ".py":
            raise InputError(f"--plugin {path}: there is no such Python file. Check the path.")
        runpy.run_path(str(path), run_name=f"fcm_plugin_{path.stem}")


def find_model(name: str) -> ModelSpec:
    models = _built_in() | _PLUGGED_IN
    if name not in models:
        raise InputError(
            f"there is no model {name!r}. Give --plugin FILE.py with the file that registers it, "
            f"or choose from {', '.join(models)}."
        )
    return models[name]


@functools.cache
def _built_in() -> dict[str, ModelSpec]:
    """Imported on first use, so that `--help` does not wait for JAX."""
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [importlib.import_module(f"{__package__}.{file.name}") for file in files]
    return {spec.name: spec for module in modules for spec in getattr(module, "SPECS", ())}
