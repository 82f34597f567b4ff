"""What all open tabs share: the strokes, the models taught by them, and the work still to do."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
import time
import zlib
from concurrent.futures import CancelledError
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from fcm_jax.data import sources
from fcm_jax.data.findings import Findings
from fcm_jax.data.folders.file_names import PAINTED_RUN
from fcm_jax.data.labels.class_table import IGNORE_NAME
from fcm_jax.errors import InputError, describe_error
from fcm_jax.inference.prediction import Cells, Prediction
from fcm_jax.inference.predictor import Predictor
from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.types import IGNORE, LabelMap, Picture
from fcm_jax.paint.folder import PaintedFolder
from fcm_jax.paint.teacher import Lesson, Marks, Taught, Teacher

_UNDOS = 50
_QUIET_SECONDS = 1.0  # after a stroke, before work in the background goes on
_PER_VALUE = 256  # marks of each value of a label map
_DRAWN = (2048, 2048, 512)  # for a quick answer: from all pictures, the open one, and the stroke


class Labels:
    def __init__(self, index: int, values: LabelMap) -> None:
        rng, where = np.random.default_rng(0), np.flatnonzero(values != IGNORE)
        found = values.flat[where]
        self.values, self.shown = values, np.unique(found).tolist()
        drawn = np.array([rng.choice(where[found == v], _PER_VALUE) for v in self.shown], int)
        y, x = np.unravel_index(drawn.ravel(), values.shape)
        self.marks = np.column_stack([np.full_like(y, index), y, x, values[y, x]])
        self.checksum = zlib.crc32(values.tobytes())


class State(NamedTuple):
    """All that a model is taught by."""

    checksums: tuple[tuple[int, int], ...]
    """Of each labelled picture, after its index."""
    names: tuple[tuple[int, str], ...]
    """Of each value that they show."""

    @property
    def can_teach(self) -> bool:
        return len({name for _, name in self.names} - {IGNORE_NAME}) > 1


class Session:
    """Hold `lock` to change anything, or to ask for a map."""

    def __init__(self, folder: PaintedFolder, teacher: Teacher) -> None:
        self.folder, self.teacher, self.lock = folder, teacher, threading.Lock()
        self.labels: dict[int, Labels] = {}
        self.thumbnails: dict[int, Image.Image] = {}
        """Of the pictures whose features are ready."""
        self.problems: dict[int, str] = {}
        self.history = collections.deque[tuple[int, Labels]](maxlen=_UNDOS)
        self.progress, self.is_closed = 0.0, False
        self.read = functools.lru_cache(2)(folder.read)
        self._first_map = functools.lru_cache(4)(self._predict)
        self._taught: dict[State, Taught] = {}
        self._open, self._touched = 0, time.monotonic()

    def state(self) -> State:
        painted = [(index, own) for index, own in sorted(self.labels.items()) if own.shown]
        names = {value: self.folder.table[value] for _, own in painted for value in own.shown}
        return State(tuple((index, own.checksum) for index, own in painted), tuple(names.items()))

    def is_final(self) -> bool:
        """Whether the maps will stay as they are until the next stroke."""
        taught = self._taught.get(state := self.state())
        is_trained = taught.is_final if taught else not state.can_teach
        return is_trained and not self._waiting(labelled=True)

    def model(self, last: Taught | None = None, *focus: Marks) -> Taught | None:
        """None until two labels are painted. After an undo it is the model from before."""
        if (state := self.state()).can_teach and state not in self._taught:
            everywhere = np.concatenate([self.labels[index].marks for index, _ in state.checksums])
            rng, parts = np.random.default_rng(0), zip((everywhere, *focus), _DRAWN, strict=False)
            marks = [rng.choice(part, count) for part, count in parts if len(part)]
            self._taught[state] = self.teacher.quickly(self._lesson(state), np.vstack(marks), last)
            for old in list(self._taught)[:-_UNDOS]:
                del self._taught[old]
        return self._taught.get(state)

    def prediction(self, index: int, center_only: bool = False) -> Prediction:
        first, views = self._first_map(index, center_only)
        if not (taught := self.model()):
            return first
        cells, classes = taught.network.cells(views, taught.params), taught.config.classes
        cells = Cells(cells.probabilities[..., : len(classes) + 1], None, cells.size)
        return dataclasses.replace(first, classes=classes, cells=cells)

    def paint(self, index: int, value: int, points: list[list[int]], width: int) -> None:
        """Draws a line of this value through points given as x and y. `IGNORE` erases."""
        if value not in self.folder.table or index < 0:
            raise InputError("This page is out of date. Reload it.")
        before, last = self._prepare(index), self._taught.get(self.state())
        line = np.array([points[0], *points], np.int32)
        drawn = cv2.polylines(np.zeros_like(before.values), [line], False, 1, width) > 0
        after = Labels(index, np.where(drawn, np.uint8(value), before.values))
        self._change(index, after)
        self.history.append((index, before))
        stroke = Labels(index, np.where(drawn, after.values, np.uint8(IGNORE)))
        self.model(None if value == IGNORE else last, after.marks, stroke.marks)

    def undo(self, index: int) -> None:
        """Takes back the last stroke on this picture."""
        if earlier := [step for step in self.history if step[0] == index]:
            self._change(*earlier[-1])
            self.history.remove(earlier[-1])

    def convert(self) -> None:
        """Rewrites labels of another format as masks, which strokes can be added to."""
        if self.folder.must_convert:
            labelled = [index for index, entry in enumerate(self.folder.entries) if entry.mask]
            self.folder.convert({index: self._prepare(index).values for index in labelled})

    def most_doubtful(self, but: int) -> int:
        """Of the pictures that are ready, the one whose labels are least probable on average."""
        taught, fractions = self.model(), np.mgrid[0.5:8, 0.5:8].reshape(2, -1).T / 8
        network = taught.network if taught else self.teacher.start.network

        def confidence(index: int) -> float:
            y, x = (fractions * self.labels[index].values.shape).astype(int).T
            batch = self.teacher.inputs.at(np.column_stack(np.broadcast_arrays(index, y, x, 0)))
            if not taught:
                batch.pop("angular", None)  # which the starting model may have no weights for
            found = network.run([batch], taught.params if taught else None)
            return float(found.probabilities.max(-1).mean())

        return min(self.thumbnails.copy().keys() - {but}, key=confidence, default=but)

    def save(self) -> str:
        """Writes the model that is shown as a new run, and gives its folder."""
        if not (self.is_final() and (taught := self.model())):
            raise InputError("Paint two classes, and wait for the training to finish.")
        root, read = self.folder.root, self.folder.options
        scenes, _ = sources.decode(sources.find_stored(root, read), 1, False, read, Findings(True))
        runs = (self.folder.inside(root / f"{PAINTED_RUN}{n}") for n in itertools.count(1))
        self.teacher.save(taught, scenes, run := next(run for run in runs if not run.exists()))
        return str(run)

    def work(self) -> None:
        """Until `is_closed`: reads the labelled pictures, trains to the end, reads the others."""
        while not self.is_closed:
            labelled, others = self._waiting(labelled=True), self._waiting(labelled=False)
            is_in_use = self.lock.locked() or time.monotonic() < self._touched + _QUIET_SECONDS
            with contextlib.suppress(CancelledError, InputError, OSError):  # `problems` has these
                if is_in_use or (self.is_final() and not others):
                    time.sleep(0.05)
                elif labelled or self.is_final():
                    self._prepare(min(labelled or others, key=lambda i: abs(i - self._open)))
                else:
                    self._train_fully()

    def _train_fully(self) -> None:
        def report(share: float) -> None:
            with self.lock:  # which lets requests go first
                self.progress = share
                if self.is_closed or self.state() != state:
                    raise CancelledError

        with self.lock:
            lesson = self._lesson(state := self.state())
        self._taught[state] = self.teacher.fully(lesson, report)

    def _lesson(self, state: State) -> Lesson:
        return Lesson({i: self.labels[i].values for i, _ in state.checksums}, dict(state.names))

    def _waiting(self, labelled: bool) -> list[int]:
        kind = (i for i, entry in enumerate(self.folder.entries) if bool(entry.mask) == labelled)
        return [i for i in kind if i not in self.thumbnails and i not in self.problems]

    def _change(self, index: int, labels: Labels) -> None:
        self._touched, self.progress = time.monotonic(), 0.0
        self.folder.write_labels(index, labels.values)
        self.labels[index] = labels

    def _prepare(self, index: int) -> Labels:
        """Reads a picture's labels and computes its features, once."""
        if index not in self.thumbnails:
            try:
                scene = self.read(index) if index == self._open else self.folder.read(index)
                centre = np.array(central_view(scene.light_field))
                self.teacher.look_at(index, self.teacher.views_of(scene.light_field, centre))
                labels = self.labels.get(index) or Labels(index, self.folder.labels(index, scene))
            except (InputError, OSError) as error:
                self.problems[index] = describe_error(error)
                raise
            self.labels.setdefault(index, labels)
            self.thumbnails[index] = ImageOps.contain(Image.fromarray(centre), (160, 160))
        return self.labels[index]

    def _predict(self, index: int, center_only: bool) -> tuple[Prediction, list[Picture]]:
        """The first map, and the views to read. A rehearsal compiles all that a stroke needs."""
        self._open = index
        lesson, scene = Lesson({index: self._prepare(index).values}, {0: "a"}), self.read(index)
        first = Predictor(self.teacher.start).predict(scene.light_field, center_only=center_only)
        rehearsal = self.teacher.quickly(lesson, np.array([[index, 0, 0, 0]]))
        views = [first.view]
        if first.alignment:
            views = self.teacher.views_of(scene.light_field, first.view)
        rehearsal.network.cells(views, rehearsal.params)
        return dataclasses.replace(first, opaque=scene.opaque, notes=scene.warnings), views
