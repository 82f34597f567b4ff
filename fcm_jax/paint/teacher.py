"""The segmenter's training, kept compiled and in memory so that it can answer a stroke.

A quick answer is a few steps at the full rate. The final one is `train.py --init-from` on every
labelled picture, so it depends on the labels alone, and what was erased leaves no trace in it.
"""

import copy
import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import jax
import numpy as np
from jaxtyping import Int

from fcm_jax import cache
from fcm_jax.data.labels.class_table import IGNORE_NAME, SET_MARK
from fcm_jax.data.sampling.points import Points, draw_points
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.data.splits import Split, write_split
from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import Inputs
from fcm_jax.inference.network import Network, angular_features, nearest_views
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME, LabelMap, LightField, Picture
from fcm_jax.models.building import build_model
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.progress import Progress
from fcm_jax.text import normalize_name
from fcm_jax.training import feed, initial, options, plan, resolve, run, steps

_OUTPUTS = 32  # A model has a multiple of this many, so that a new class compiles nothing.
_CLASSIFIERS = ("classify", "classify_scene")
_NEVER = -1e4  # the bias of a spare output
_QUICK_STEPS = 20

Marks: TypeAlias = Int[np.ndarray, "pixels 4"]
"""A picture's index, y, x, and the value of its label map there."""


class Lesson(SceneSet):
    """Label maps in memory, by the picture's index. Spare classes follow the painted ones."""

    def __init__(self, maps: dict[int, LabelMap], names: dict[int, str]) -> None:
        """`names` gives the class, or the set of classes, of each value that the maps show."""
        parts = {part for name in names.values() for part in name.split(SET_MARK)}
        painted = tuple(sorted(parts - {OTHER_NAME, IGNORE_NAME}, key=normalize_name))
        sets = tuple(sorted({name for name in names.values() if SET_MARK in name}))
        spare = min(-(len(painted) + 1) % _OUTPUTS, IGNORE - 1 - len(painted) - len(sets))
        classes = (*painted, *(f"\0{number}" for number in range(spare)))
        sizes = (np.shape(maps.get(index, [[]])) for index in range(max(maps) + 1))
        scenes = tuple(Scene("", "", "", (h, w), (1, 1), True, None) for h, w in sizes)
        source = Source("folder", (), "strokes", "", False)
        super().__init__(source, classes, scenes, 1, False, (), (), sets)
        labels = {name: label for label, name in enumerate([OTHER_NAME, *classes, *sets])}
        self.ids = np.array([labels.get(names.get(v, ""), IGNORE) for v in range(256)], np.uint8)
        self.maps, self.painted = maps, painted

    def labels_with_sets(self, index: int) -> LabelMap:
        return np.asarray(cv2.LUT(self.maps[index], self.ids))


class Taught(NamedTuple):
    config: RunConfig
    """With the painted classes only. The weights have spare outputs after those."""
    network: Network
    params: Any
    is_final: bool


class Teacher:
    def __init__(self, asked: options.TrainOptions, with_views: bool = False) -> None:
        parent, record = resolve.open_parent(asked, None)
        if not (parent and parent.stored.config.model.learns_from_points):
            raise InputError(f"--init-from {asked.init_from} is no segmenter. Try shipped.")
        self.start = TrainedRun(parent.stored, cache.Cache(), precision="float32")
        self._asked, self._config = asked, dataclasses.replace(parent.stored.config, parent=record)
        if with_views:
            model = resolve.with_angular_stream(self._config.model)
            self._config = dataclasses.replace(self._config, model=model)
        self._views, self._one_at_a_time = dict[int, list[Picture]](), threading.Lock()
        self._compiled: dict[tuple, tuple[steps.Learner, Network]] = {}
        extractor, no_points = self.start.network.extractor, np.empty((0, 4), int)
        self.inputs = Inputs(self._config.model, extractor, self._views.__getitem__, no_points, 1)

    def views_of(self, light_field: LightField, centre: Picture) -> list[Picture]:
        """Those that the taught models read."""
        return nearest_views(light_field, centre) if self._config.model.angular_stream else [centre]

    def look_at(self, index: int, views: list[Picture]) -> None:
        """Computes a picture's frozen features, or fetches them from the cache."""
        with self._one_at_a_time:
            self._views[index] = views
            self.inputs.include(np.array([[index, 0, 0]]))
            self._views.clear()
            digest, extractor = self._config.model.angular_stream, self.start.network.extractor
            if digest and extractor:
                self.inputs.angular[index] = angular_features(digest, extractor, views)

    def quickly(self, lesson: Lesson, marks: Marks, last: Taught | None = None) -> Taught:
        """A few steps on these pixels: from `last` if it has the same classes, or else anew."""
        grid = np.column_stack([marks[:, :3], lesson.ids[marks[:, 3]]]).astype(np.int32)
        points = Points(grid[grid[:, 3] != IGNORE], len(lesson.members))
        params = last.params if last and last.config.classes == lesson.painted else None
        return self._train(lesson, points, params, None)

    def fully(self, lesson: Lesson, report: Callable[[float], None]) -> Taught:
        """`report` hears the share that is done, and may call the training off by raising."""
        return self._train(lesson, draw_points(lesson, sorted(lesson.maps), True), None, report)

    def save(self, taught: Taught, scenes: SceneSet, workdir: Path) -> None:
        """As a finished run that has trained on these scenes."""
        split = Split(tuple(scene.name for scene in scenes.scenes if scene.has_mask), (), ())
        data = plan.record_data(scenes, split, self._asked.read, self._config.data.synthesis)
        config, params = dataclasses.replace(taught.config, data=data), dict(taught.params)
        for name in _CLASSIFIERS:
            params[name] = jax.tree.map(lambda w: w[..., : len(config.classes) + 1], params[name])
        zeros = jax.tree.map(np.zeros_like, params)
        with run.open_run(workdir) as (folder, _):
            folder.begin(config, lambda path: write_split(path, split, scenes.scenes))
            folder.save(Snapshot(params, {"mu": zeros, "nu": zeros}, Progress(config.stop.steps)))

    def _train(
        self, lesson: Lesson, points: Points, params: Any, report: Callable[[float], None] | None
    ) -> Taught:
        """To the end of the recipe if there is a `report`, and else quickly."""
        config = self._config
        recipe, stop = resolve.merge_recipe(self._asked, None, config.model, len(points.grid), 1)
        config = dataclasses.replace(config, classes=lesson.classes, recipe=recipe, stop=stop)
        planned = plan.Plan(config, lesson, Split((), (), ()), points, points, None, self.start)
        model = build_model(config.model, len(lesson.classes) + 1)
        batches = feed.Feed(planned, points, self.inputs)
        if params is None:
            params = jax.tree.map(np.array, initial.first_snapshot(planned, model, batches).params)
            for name in _CLASSIFIERS:
                params[name]["bias"][len(lesson.painted) + 1 :] = _NEVER
        if (key := (recipe, lesson.members.tobytes())) not in self._compiled:
            learner = steps.Learner(model, recipe, params, members=lesson.members)
            self._compiled[key] = learner, Network(model, params, self.start.network.extractor)
        learner, network = self._compiled[key]
        learner = copy.copy(learner)  # A stroke may come while the background is training.
        learner.restart(params, step=0 if report else recipe.warmup_steps)
        for step in range(1, 1 + (stop.steps if report else _QUICK_STEPS)):
            learner.step(batches.training_batch(step))
            if report:
                report(step / stop.steps)
        config = dataclasses.replace(config, classes=lesson.painted)
        return Taught(config, network, learner.arrays()[0], is_final=bool(report))
