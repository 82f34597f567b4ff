"""A model's `prepare` and `apply` as one JAX function of the pixels, for views of a fixed size."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from fcm_jax.inference.forward import CellOutputs, Windows
from fcm_jax.inference.inputs import window_features
from fcm_jax.inference.network import Network, onto_grid, open_stream
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.lightfield.geometry import centre_of, view_order
from fcm_jax.lightfield.windows import mirrored_runs
from fcm_jax.models.config import ModelConfig


def cell_probabilities(
    model: TrainedModel, pixels: UInt8[Array, "1 *views H W 3"]
) -> Float[Array, "1 h w classes+1"]:
    """By label id. "Other" has zero if the model never answers it."""
    views: Any = pixels.reshape(-1, *pixels.shape[-3:])
    if isinstance(model, TrainedRun) and (windows := model.windows(views.shape[1:])):
        found = _over_windows(model.map_network, windows, views).probabilities
    else:
        [batch] = model.prepare(centre_of(views)[None])
        if isinstance(model, TrainedRun) and (digest := model.module.config.angular_stream):
            batch["angular"] = _angular_features(digest, views, batch["local"].shape[1:3])[None]
        found = model.apply(model.params, batch).probabilities[0]
    return jnp.pad(found, ((0, 0), (0, 0), (len(model.classes) + 1 - found.shape[-1], 0)))[None]


def _angular_features(
    digest: str, views: UInt8[Any, "views H W 3"], grid: tuple[int, ...]
) -> Float[Array, "rows columns 256"]:
    """As `network.angular_features`."""
    stream, shape = open_stream(digest), views.shape[1:3]
    windows: Any = stream.windows(shape)
    found = onto_grid(_over_windows(stream, windows, views).features, windows.cell, shape, grid)
    return found * jnp.abs(views[0].astype(jnp.float32) - centre_of(views)).max().clip(max=1)


def _over_windows(
    network: Network, windows: Windows, views: UInt8[Any, "views H W 3"]
) -> CellOutputs:
    """In place of the host's cutting, every window is a slice. A row of them is one batch."""
    config, extractor = network.module.config, network.extractor
    size, shape = windows.size, views.shape[1:3]
    tops, lefts = windows.corners[:, 0, 0].tolist(), windows.corners[0, :, 1].tolist()
    padded = _mirrored(views, config, 1, tops[0], tops[-1] + size)
    padded = _mirrored(padded, config, 2, lefts[0], lefts[-1] + size)
    starts = [left - lefts[0] for left in lefts]

    rows: dict[str, Any] = {"top": jnp.asarray(tops) - tops[0]}
    if extractor and config.task == "segment":
        context, local = extractor.of_scene(centre_of(views))
        rows["context"] = jnp.tile(context, (len(tops), len(lefts), 1))
        rows["local"] = jnp.array(
            [
                [window_features(config, local, shape, top, left, size) for left in lefts]
                for top in tops
            ]
        )

    def of_row(row: dict[str, Any]) -> Any:
        band = jax.lax.dynamic_slice_in_dim(padded, row.pop("top"), size, 1)
        cut: Any = jnp.stack([band[:, :, start : start + size] for start in starts])
        if extractor and config.task == "patch":
            row["context"] = extractor.of_patches(cut[:, len(views) // 2], config.zoom)
        batch = row | ({"views": cut} if config.reads_pixels else {})
        return network.apply(network.params, batch)

    found = jax.lax.map(of_row, rows)
    return jax.tree.map(lambda part: windows.join(part.reshape(-1, *part.shape[2:]), shape), found)


def _mirrored(
    views: UInt8[Array, "views H W 3"], config: ModelConfig, axis: int, start: int, end: int
) -> UInt8[Array, "views h w 3"]:
    """A span of one axis of the endlessly mirrored light field, as `cut_window` cuts it."""
    order, parts = view_order(config.views, 2 if axis == 1 else 1, config.whole_grid).tolist(), []
    for _, source, is_mirrored in mirrored_runs(start, end - start, views.shape[axis], False):
        part = jax.lax.slice_in_dim(views, source.start, source.stop, axis=axis)
        if is_mirrored:
            part = jnp.flip(jnp.stack([part[view] for view in order]), axis)
        parts.append(part)
    return jnp.concatenate(parts, axis)
