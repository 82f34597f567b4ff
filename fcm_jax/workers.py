"""Runs a function over many items in a few threads, with progress and flat memory."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(4, os.cpu_count() or 1)  # Each may hold a decoded light field.


def prefetch(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(function, items)`, computed a few items ahead of whoever takes the results."""
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(_THREADS)
    try:
        source = iter(items)
        while True:
            try:
                pending.append(pool.submit(function, next(source)))
            except StopIteration:
                break
            except Exception:  # The items before the one that failed still have their results.
                yield from (future.result() for future in pending)
                raise
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Shows a bar on a terminal, once the work has taken a second."""
    return tqdm(items, title, total, unit="scene", delay=1, leave=False, disable=None)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterable[Result]:
    """`prefetch` with a progress bar."""
    return with_progress(prefetch(function, items), title, len(items))
