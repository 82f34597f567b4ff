"""Light field in, material map out."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias, overload

import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.files.reading import read
from fcm_jax.files.video import read_frames
from fcm_jax.inference.loading import load
from fcm_jax.inference.network import nearest_views
from fcm_jax.inference.other_views import use_other_views
from fcm_jax.inference.prediction import Prediction
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.inference.video.temporal_smoothing import steady_maps
from fcm_jax.lightfield.geometry import as_light_field, crop_grid, view_positions
from fcm_jax.lightfield.parallax import combine_view_axes, find_disorder, measure_parallax
from fcm_jax.lightfield.types import LightField, Picture, ReadOptions
from fcm_jax.workers import prefetch

Input: TypeAlias = LightField | Picture | str | os.PathLike[str]

_LEAST_SLACK = 0.5  # pixels per view, past the trained range, that raise no note
_ONE_AT_A_TIME = threading.Lock()  # a model uses every core, and each shape should compile once


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Make one with `Predictor.load`."""

    model: TrainedModel

    def __post_init__(self) -> None:
        if isinstance(self.model, TrainedRun):
            self.model.network  # noqa: B018 (fetches any backbone now, and not at the first map)

    @classmethod
    def load(cls, checkpoint: str | os.PathLike[str] | None = None, **options: Any) -> Self:
        """Takes what `fcm_jax.load` takes."""
        return cls(load(checkpoint, **options))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @overload
    def predict(self, light_field: Input, **options: Any) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, light_field: Sequence[Input], **options: Any) -> list[Prediction]: ...
    @overload
    def predict(self, light_field: Iterator[Input], **options: Any) -> Iterator[Prediction]: ...
    def predict(  # type: ignore[misc]
        self,
        light_field: Input | Sequence[Input] | Iterator[Input],
        *,
        refine: bool = True,
        center_only: bool = False,
        options: ReadOptions = ReadOptions(),  # noqa: B008
    ) -> Prediction | list[Prediction] | Iterator[Prediction]:
        """The map of an array, a file or a folder of views.

        A list of those gives a list. An iterator gives an iterator, which holds only a few at a
        time. Either way the next ones are read and computed while the caller uses a map.

        Args:
            light_field: `uint8[U, V, H, W, 3]`, a photograph `uint8[H, W, 3]`, or a path.
            refine: Whether edges follow colour and depth, or only the model's coarse cells.
            center_only: Whether to ignore every view but the central one.
            options: How a path is read.
        """
        if isinstance(light_field, str) or not isinstance(light_field, Sequence | Iterator):
            return self._predict_one(light_field, refine, center_only, options)

        def finished(one: Input) -> Prediction:
            found = self._predict_one(one, refine, center_only, options)
            found.labels  # noqa: B018
            return found

        if isinstance(light_field, Sequence):
            return list(prefetch(finished, light_field))
        return prefetch(finished, map(_own_copy, light_field))

    def predict_video(
        self,
        frames: str | os.PathLike[str] | Iterable[LightField | Picture],
        *,
        refine: bool = True,
        center_only: bool = False,
    ) -> Iterator[Prediction]:
        """The map of each frame of a video file or of a camera's arrays, with no flicker."""
        if isinstance(frames, str | os.PathLike):
            frames = (frame.picture for frame in read_frames(Path(frames)))
        arrays = (as_light_field(np.array(frame)) for frame in frames)
        return steady_maps(lambda frame: self._predict(frame, refine, center_only, None), arrays)

    def _predict_one(
        self, light_field: Input, refine: bool, center_only: bool, options: ReadOptions
    ) -> Prediction:
        if isinstance(light_field, str | os.PathLike):
            path = Path(light_field)
            one_view = self.model.views == 1 or self.model.views_are_optional
            reading = read(path, options, one_view=one_view)
            try:
                found = self._predict(reading.light_field, refine, center_only, options.view_axes)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            notes = (*found.notes, *reading.how_read, *reading.warnings)
            return dataclasses.replace(found, notes=notes, opaque=reading.opaque)
        return self._predict(as_light_field(light_field), refine, center_only, None)

    def _predict(
        self, light_field: LightField, refine: bool, center_only: bool, view_axes: str | None
    ) -> Prediction:
        rows, columns = light_field.shape[:2]
        side = 1 if self.model.views_are_optional else self.model.views
        if min(rows, columns) < side:
            found = "is a single picture" if rows == columns == 1 else f"has {rows}x{columns} views"
            raise InputError(
                f"this {found}, and the model reads {side}x{side}. Use a model trained "
                "with fewer --views, or name --layout and --grid if the file was misread."
            )
        grid, positions = crop_grid(light_field, side), view_positions(side, self.model.whole_grid)
        centre_alone = side == 1 or center_only
        of_parallax = [] if centre_alone else list(self._check_parallax(grid, view_axes))
        with _ONE_AT_A_TIME:
            centre, alignment, used = use_other_views(light_field, side, refine, center_only)
            views = [centre if centre_alone else grid[*at] for at in positions]
            if self.model.views_are_optional and alignment:
                views, used = nearest_views(light_field, centre), f"the model read 3x3; {used}"
            cells = self.model.cells(views)
        notes = (*self.model.notes, *of_parallax, *cells.notes)
        return Prediction(
            self.classes, centre, cells, refine, notes, alignment=alignment, views_used=used
        )

    def _check_parallax(self, grid: LightField, view_axes: str | None) -> Iterator[str]:
        if (parallax := measure_parallax(grid)) is None:
            return
        if disorder := find_disorder(grid):
            raise InputError(
                f"its views are out of order: {disorder}. Store them row by row, or use a "
                "model of one view."
            )
        if parallax.view_axes:
            raise InputError(
                "its parallax shows swapped or flipped view axes. Read it with "
                f"--view-axes {combine_view_axes(view_axes, parallax.view_axes)}, or with "
                "--view-axes auto."
            )
        if note := disparity_note((parallax.low, parallax.high), self.model.disparity):
            yield note


def disparity_note(
    found: tuple[float, float] | None, trained: tuple[float, float] | None
) -> str | None:
    """A warning if a scene's range of disparity lies far outside a model's."""
    if not found or not trained:
        return None
    slack = max((trained[1] - trained[0]) / 2, _LEAST_SLACK)
    if trained[0] - slack <= found[0] and found[1] <= trained[1] + slack:
        return None
    return (
        f"Disparity is {found[0]:.2f} to {found[1]:.2f} px per view, far outside the "
        f"{trained[0]:.2f} to {trained[1]:.2f} that the model was trained on. Expect errors."
    )


def _own_copy(given: Input) -> Input:
    """A camera's driver may fill one buffer again while its last frame is still being read."""
    return given.copy() if isinstance(given, np.ndarray) else given
