"""Reads and writes video, a frame at a time."""

import contextlib
import fractions
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import Picture

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".wmv"}

# No playlist, which could name any address.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf"}
_TICKS = 90_000  # a second
_USUAL_RATE = 25


class Frame(NamedTuple):
    picture: Picture
    seconds: float
    """Since the first frame."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def read_frames(path: Path) -> Iterator[Frame]:
    """Upright, as a player shows them. A damaged file gives what it can, and then an error."""
    import av  # Slow to load, and few commands need it.

    count, start, damaged = 0, None, False
    with path.open("rb") as file:
        try:
            with av.open(
                file, "r", container_options=_CONTAINERS, metadata_errors="ignore"
            ) as video:
                rate = video.streams.video[0].average_rate or _USUAL_RATE
                for packet in video.demux(video=0):
                    damaged = packet.is_corrupt if packet.size else damaged  # the last may be cut
                    for frame in packet.decode():
                        seconds = float(count / rate if frame.time is None else frame.time)
                        start = seconds if start is None else start
                        yield Frame(_upright(frame), seconds - start)
                        count += 1
                        end = seconds - start + float((frame.duration or 0) * packet.time_base)
                damaged |= bool(count) and end < 0.9 * _stated_seconds(video) - 2 / rate
        except (av.FFmpegError, IndexError, OSError):
            damaged = True
    if not count:
        raise InputError(f"{path}: no frame can be read. It is empty, cut short, or no video.")
    if damaged:
        raise InputError(f"{path}: the video is damaged after {count} frames.")


def _stated_seconds(video: Any) -> float:
    """The picture's length by the header, or 0. A file's own may be that of a longer sound."""
    stream = video.streams.video[0]
    if stream.duration:
        return float(stream.duration * stream.time_base)
    clock = stream.metadata.get("DURATION", "")  # Matroska's, such as 00:01:02.5
    if re.fullmatch(r"\d+:\d+:[\d.]+", clock):
        hours, minutes, seconds = map(float, clock.split(":"))
        return (
            3600 * hours
            + 60 * minutes
            + seconds
            - float((stream.start_time or 0) * stream.time_base)
        )
    return 0


def _upright(frame: Any) -> Picture:
    turns = round(frame.rotation / 90)
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns))


@contextlib.contextmanager
def writing_video(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame to an H.264 file of the first frame's size."""
    import av

    with path.open("wb") as file, av.open(file, "w", "mp4") as video:
        # With no look-ahead the encoder holds one frame, so memory does not grow.
        options = {"preset": "veryfast", "tune": "zerolatency", "crf": "20"}
        stream, last = video.add_stream("libx264", _USUAL_RATE, options), -1
        stream.codec_context.time_base = fractions.Fraction(1, _TICKS)

        def add(frame: Frame) -> None:
            nonlocal last
            height, width, _ = frame.picture.shape
            even = np.pad(frame.picture, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if last < 0:
                stream.height, stream.width, _ = even.shape
            encoded = av.VideoFrame.from_ndarray(even, "rgb24")
            encoded.pts = last = max(round(frame.seconds * _TICKS), last + 1)
            encoded.time_base = stream.codec_context.time_base
            video.mux(stream.encode(encoded))

        yield add
        video.mux(stream.encode())
