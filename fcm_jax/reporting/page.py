"""Self-contained HTML pages. Every value is escaped, so users' names stay text."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from fcm_jax import storage
from fcm_jax.lightfield.types import Picture


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fills one of `templates/` and writes it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fcm_jax.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, picture_uri=picture_uri, figure_uri=figure_uri)
    storage.write_text(path, environment.get_template(template).render(**context))


def percent(fraction: float | None) -> str:
    """One decimal, or a dash for a score that does not exist."""
    return "\N{EN DASH}" if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"


def picture_uri(picture: Picture) -> str:
    """A picture as the `src` of an image."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=92, subsampling=0)
    return _data_uri("jpeg", buffer)


def figure_uri(figure: Figure) -> str:
    """A figure as the `src` of an image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, bbox_inches="tight")
    return _data_uri("png", buffer)


def _data_uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
