"""How options become settings. An option that the user has not given is None, or empty."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

from tyro import conf

Settings = TypeVar("Settings", bound=Any)

Plugins: TypeAlias = Annotated[
    conf.UseAppendAction[tuple[Path, ...]],
    conf.arg(metavar="FILE.py", help="A Python file that registers models. May be repeated."),
]
ClassWords: TypeAlias = Annotated[
    str | None,
    conf.arg(
        metavar="A,B=WORD/WORD",
        help="Materials named in words, such as brick,moss,ceramic=porcelain/tile.",
    ),
]
Data: TypeAlias = Annotated[conf.UseAppendAction[tuple[str, ...]], conf.arg(metavar="SOURCE")]


def as_options(settings: type[Any], description: str) -> Any:
    """A dataclass with the fields and the help of `settings`, each None unless it is given."""
    fields = []
    for name, kind in get_type_hints(settings).items():
        hint = conf.arg(help_behavior_hint=f"(unset: {getattr(settings, name)})")
        fields.append((name, Annotated[kind | None, conf.DisallowNone, hint], None))
    # The values are checked when they become settings.
    body = {"__doc__": description, "__post_init__": lambda self: None}
    return dataclasses.make_dataclass(
        "Flags", fields, bases=(settings,), namespace=body, frozen=True
    )


def given(options: Any, *names: str) -> dict[str, Any]:
    """The options that the user has set: among those named, or else among all."""
    values = {name: vars(options).get(name) for name in names or vars(options)}
    return {name: value for name, value in values.items() if value is not None}


def override(settings: Settings, options: Any) -> Settings:
    """The settings, but for those that the user has set."""
    return dataclasses.replace(settings, **given(options))
