"""Where the loader reports what it notices: to the log as it goes, or to `fcm inspect`."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence

from fcm_jax.errors import InputError
from fcm_jax.workers import Item, Result, in_threads

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Findings:
    """Logs each note and raises the first problem, unless it is told to `collect` them."""

    collect: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)

    def note(self, *notes: str) -> None:
        self.notes += notes
        if not self.collect:
            for note in notes:
                log.info(note)

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item], title: str
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, computed in threads. Leaves out those that are problems."""

        def attempt(item: Item) -> Result | InputError | OSError:
            try:
                return function(item)
            except (InputError, OSError) as error:
                if not self.collect:
                    raise
                return error

        for item, result in zip(items, in_threads(attempt, items, title), strict=True):
            if isinstance(result, InputError | OSError):
                self.problems.append(str(result))
            else:
                yield item, result
