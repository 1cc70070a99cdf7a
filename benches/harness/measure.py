"""The method: one warm-up each, then rounds in which the contenders take turns."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .process import Command, say


@dataclass(frozen=True)
class Session:
    """What the command line asked for."""

    puppi: Path
    tools: tuple[str, ...]
    repeat: int
    scale: float
    scratch: Path

    def scaled(self, size: int, least: int = 1) -> int:
        return max(least, round(size * self.scale))


@dataclass(frozen=True)
class Contender:
    name: str
    command: Command
    check: Callable[[], None] = lambda: None  # Raises Failure if the runs left the wrong result.


@dataclass(frozen=True)
class Result:
    times: list[float]
    peak_mib: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.times)


Results = dict[str, Result]


def measure(contenders: list[Contender], repeat: int) -> Results:
    """Memory is sampled in the warm-up, since the sampler would take processor time from a timed run.

    Taking turns spreads any drift in the machine's speed over all contenders.
    """
    results: Results = {}
    for contender in contenders:
        say(f"  {contender.name}: warm-up")
        results[contender.name] = Result([], contender.command.peak_mib())
    for turn in range(1, repeat + 1):
        for contender in contenders:
            seconds = contender.command.seconds()
            results[contender.name].times.append(seconds)
            say(f"  {contender.name}: {turn}/{repeat} {seconds:.3f} s")
    for contender in contenders:
        contender.check()
    return results
