"""Reads and writes video, a frame at a time."""

import contextlib
import fractions
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.files.samples import refuse_lfs_pointer
from fcm_jax.files.video_display import display_matrix, displayed
from fcm_jax.lightfield.types import Picture

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".wmv"}

# No playlist, which could name any address.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf"}
_TICKS = 90_000  # a second
_USUAL_RATE = 25
_LONGEST_WAIT = 10  # seconds between two frames of MPEG; after more, another recording has begun
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_BT709, _LIMITED_RANGE = 1, 1  # as FFmpeg numbers them


class Frame(NamedTuple):
    picture: Picture
    seconds: float
    """Since the first frame."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def read_frames(path: Path) -> Iterator[Frame]:
    """As a player shows them. A damaged file gives what it can, and then an error."""
    import av  # Slow to load, and few commands need it.

    # Before version 19, PyAV fails on the binary tags of some cameras unless told otherwise.
    lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    refuse_lfs_pointer(path)
    count, damage = 0, _Damage()
    with path.open("rb") as file, damage.catching():
        with damage.listening():
            video = av.open(file, "r", container_options=_CONTAINERS, **lenient)
        with video:
            for frame in _frames(video, damage):
                yield frame
                count += 1
            damage.found |= _has_wrong_size(file, video.format.name)
    if not count:
        raise InputError(f"{path}: no frame can be read. It is empty, cut short, or no video.")
    if damage.found:
        raise InputError(f"{path}: the video is damaged or cut short; {count} frames were read.")


class _Damage:
    """Whether FFmpeg has met damage, which it reports in several ways."""

    found = False

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        import av

        try:
            yield
        except (av.FFmpegError, OSError):
            self.found = True

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """The readers of Matroska and ASF pass over damage, and say so only in their log."""
        import av.logging

        log: Any = av.logging
        level, before = log.get_level(), log.get_last_error()
        log.set_level(log.PANIC if level is None else level)  # Errors are counted, not printed.
        try:
            yield
        finally:
            log.set_level(level)
        if (after := log.get_last_error()) != before:
            _, (_, reader, _) = after
            self.found |= reader in ("matroska,webm", "asf")


def _frames(video: Any, damage: _Damage) -> Iterator[Frame]:
    """Those of the track that a player chooses."""
    stream, kind = video.streams.best("video"), video.format.name
    if stream is None:
        return
    clock, packets = _Clock(kind, stream), video.demux(stream)
    matrix, aspect, broken_packets = None, float(stream.sample_aspect_ratio or 1), 0
    while True:
        with damage.listening():
            packet = next(packets, None)
        if packet is None:
            break
        broken_packets += packet.is_corrupt
        clock.close_join(packet)
        # A recording may begin between key frames, with packets that cannot be decoded.
        with (_Damage() if matrix is None else damage).catching():
            for frame in packet.decode():
                matrix = display_matrix(frame) if matrix is None else matrix
                damage.found |= frame.is_corrupt
                yield Frame(displayed(frame, matrix, aspect), clock.time_of(frame))
    # The packets' counter also starts again where two recordings were joined.
    damage.found |= broken_packets > clock.joins or clock.has_lost_frames()


class _Clock:
    """Seconds since the first frame, which always run forward."""

    def __init__(self, kind: str, stream: Any) -> None:
        self.kind, self.stream, self.tick = kind, stream, float(stream.time_base)
        self.step = 1 / float(stream.guessed_rate or _USUAL_RATE)
        self.now, self.longest_wait, self.joins, self.shift = -self.step, 0.0, 0, 0
        self.start: float | None = None
        self.last_packet: int | None = None

    def close_join(self, packet: Any) -> None:
        """MPEG files may be put end to end, and then each part has its own times."""
        if self.kind not in ("mpeg", "mpegts") or packet.dts is None:
            return
        jump = 0 if self.last_packet is None else packet.dts - self.last_packet
        if not -self.step < jump * self.tick < _LONGEST_WAIT:
            self.shift += round(self.step / self.tick) - jump
            self.joins += 1
        self.last_packet = packet.dts
        if packet.pts is not None:
            # FFmpeg may guess the time of a part's last frame from the next part.
            is_own = abs(packet.pts - packet.dts) * self.tick < _LONGEST_WAIT
            packet.pts = packet.pts + self.shift if is_own else None

    def time_of(self, frame: Any) -> float:
        stamp = frame.dts if self.kind == "avi" else frame.pts  # AVI stores no times of display.
        wait = self.step
        if stamp is not None:
            if self.start is None:
                self.start = stamp * self.tick - (self.now + self.step)
            if (stated := stamp * self.tick - self.start - self.now) > 0:
                wait = stated
        self.now, self.longest_wait = self.now + wait, max(self.longest_wait, wait)
        return round(self.now, 6)

    def has_lost_frames(self) -> bool:
        """An AVI states its length, and MPEG has a fixed rate. Others may wait between frames."""
        slack = 3.5 * self.step
        if self.kind == "avi":
            return self.stream.frames * self.tick > (self.start or 0) + self.now + slack
        return self.kind == "mpeg" and self.longest_wait > slack


def _has_wrong_size(file: BinaryIO, kind: str) -> bool:
    """A transport stream is whole packets, and ASF's header states the size of its file."""
    size = file.seek(0, os.SEEK_END)
    if kind == "mpegts":
        return all(size % packet for packet in (188, 192, 204))
    file.seek(0)
    _, _, properties = file.read(1 << 20).partition(_ASF_FILE_PROPERTIES)
    return kind == "asf" and int.from_bytes(properties[24:32], "little") > size


@contextlib.contextmanager
def writing_video(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame to an H.264 file of the first frame's size."""
    import av

    with path.open("wb") as file, av.open(file, "w", "mp4") as video:
        # With no look-ahead the encoder holds one frame, so memory does not grow.
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "22"}
        stream, last = video.add_stream("libx264", _USUAL_RATE, options), -1
        codec = stream.codec_context
        codec.time_base, codec.color_range = fractions.Fraction(1, _TICKS), _LIMITED_RANGE
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709

        def add(frame: Frame) -> None:
            nonlocal last
            height, width, _ = frame.picture.shape
            even = cv2.copyMakeBorder(
                frame.picture, 0, height % 2, 0, width % 2, cv2.BORDER_REFLECT
            )
            if last < 0:
                codec.height, codec.width, _ = even.shape
            encoded = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), "rgb24").reformat(
                format="yuv420p", dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE
            )
            encoded.pts = last = max(round(frame.seconds * _TICKS), last + 1)
            encoded.time_base = codec.time_base
            video.mux(stream.encode(encoded))

        yield add
        video.mux(stream.encode())
