"""Times engines in turns."""

import statistics
import time

from tests.bench.engines import ENGINES
from tests.isolation import Isolated, peak_bytes

ROUNDS = 9


class Runner:
    """One engine with one model. It loads the model when it is first fed."""

    def __init__(self, engine, path, threads):
        load = ENGINES[engine]()
        self.load = lambda: load(str(path), threads)
        self.run = None

    def feed(self, feeds):
        """Returns the output for `feeds`, which later turns use too."""
        self.feeds = feeds
        self.run = self.run or self.load()
        return self.run(feeds)

    def turn(self, seconds):
        """The median of as many runs as fit, after one that refills the caches."""
        self.run(self.feeds)
        times = []
        while sum(times) < seconds:
            start = time.perf_counter()
            self.run(self.feeds)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def start_up(self, feeds):
        """Seconds to load, seconds to the first result, and peak bytes after a few more."""
        start = time.perf_counter()
        self.run = self.load()
        loaded = time.perf_counter()
        self.run(feeds)
        first = time.perf_counter()
        for _ in range(3):
            self.run(feeds)
        return loaded - start, first - start, peak_bytes()


def runner(engine, path, threads):
    return Isolated(Runner, engine, path, threads)


def race(runners, seconds):
    """Each runner's time in each round, for about `seconds` each. The order rotates."""
    times = {name: [] for name in runners}
    order = list(runners)
    for _ in range(ROUNDS):
        for name in order:
            times[name].append(runners[name].call("turn", seconds / ROUNDS))
        order = [*order[1:], order[0]]
    return times


def paired_ratio(numerators, denominators):
    """Turns of one round are close in time, so the machine's drift cancels."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))
