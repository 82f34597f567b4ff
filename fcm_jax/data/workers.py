"""Runs a function over many scenes in a few threads, with progress and flat memory."""

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)  # Each may hold a decoded light field.


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], title: str | None = None
) -> Iterator[Result]:
    """Yields results in order, and never runs far ahead of whoever takes them."""
    pending: collections.deque[Future[Result]] = collections.deque()
    hidden = None if title else True
    progress = tqdm(None, title, len(items), unit="scene", delay=1, leave=False, disable=hidden)
    with progress, ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
                progress.update()
        for future in pending:
            yield future.result()
            progress.update()
