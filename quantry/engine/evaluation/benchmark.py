"""Timing models in turns, so that whatever else the machine is doing slows them all alike."""

from collections.abc import Callable, Sequence

import numpy as np

from quantry.engine.accuracy.intervals import percentile_interval
from quantry.engine.compute.clock import Clock
from quantry.engine.compute.quiet_cores import keep_quiet
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array, Feed
from quantry.schemas.measurements import Latency

# The schedule is a judgement: turns are short, so that a slow spell hits all sessions, and timing
# stops early once the speed-ups are known to 2%.
_TURN_SECONDS = 0.002
_MOST_RUNS_A_TURN = 50
_FEWEST_ROUNDS = 2
_WANTED_ROUNDS = 7  # worth overrunning for, up to _OVERRUN times the time given
_OVERRUN = 4
_SETTLED_ROUNDS = 16
_SETTLED_WIDTH = 0.02
# Other work only ever adds time, so the quick runs are the true ones.
_QUANTILE = 0.25
# The same file opened twice differs by about this much, with where its weights land in memory.
_SESSION_ERROR = 0.01


def time_in_turns(
    sessions: Sequence[DeviceSession],
    feed: Feed,
    seconds: float,
    clock: Clock,
    threads: int = 1,
    inline: bool = False,
    most_runs: int = _MOST_RUNS_A_TURN,
) -> list[Latency]:
    """Time each session against the first, which gets a result too.

    `threads` is what the sessions were opened with. `inline` says that they compute on the calling
    thread alone, whose own clock leaves out the time that it waits for a core. A turn has up to
    `most_runs` runs.
    """
    with keep_quiet.get()(threads):
        rounds = _rounds(
            sessions, feed, seconds, clock.thread if inline else clock.wall, clock.wall, most_runs
        )
    typical = np.quantile(rounds, _QUANTILE, axis=0)
    return [
        Latency(
            float_ms=1000 * typical[0],
            ms=1000 * taken,
            speedup=typical[0] / taken,
            threads=threads,
            interval=(low / (1 + _SESSION_ERROR), high * (1 + _SESSION_ERROR)),
        )
        for taken, (low, high) in zip(typical, _intervals(rounds), strict=True)
    ]


def _rounds(
    sessions: Sequence[DeviceSession],
    feed: Feed,
    seconds: float,
    clock: Callable[[], float],
    wall: Callable[[], float],
    most_runs: int,
) -> Array:
    """The seconds of one run, as [round, session]."""
    # The first run allocates memory and packs weights.
    first = [_turn(session, feed, 1, clock) for session in sessions]
    start = wall()
    runs = [_runs_a_turn(taken) for taken in first]
    random = np.random.default_rng(0)
    rounds: list[Array] = []
    next_check = _SETTLED_ROUNDS
    while not _out_of_time(len(rounds), wall() - start, seconds):
        times = np.empty(len(sessions))
        # In a new order each round, so that none always follows the one that empties the caches.
        for index in random.permutation(len(sessions)):
            times[index] = _turn(sessions[index], feed, min(runs[index], most_runs), clock)
            runs[index] = _runs_a_turn(times[index])
        rounds.append(times)
        if len(rounds) == next_check:
            next_check += next_check // 2
            if all(high / low < 1 + _SETTLED_WIDTH for low, high in _intervals(np.array(rounds))):
                break

    return np.array(rounds)


def _runs_a_turn(seconds_a_run: float) -> int:
    """A quick model gets a second run, with warm caches; a slow one does not notice them."""
    if seconds_a_run > 10 * _TURN_SECONDS:
        return 1
    return int(np.clip(_TURN_SECONDS / seconds_a_run, 2, _MOST_RUNS_A_TURN))


def _turn(session: DeviceSession, feed: Feed, runs: int, clock: Callable[[], float]) -> float:
    quickest = np.inf
    for _ in range(runs):
        start = clock()
        session.run(feed)
        quickest = min(quickest, clock() - start)
    return max(quickest, 1e-9)


def _out_of_time(rounds: int, elapsed: float, seconds: float) -> bool:
    if rounds < _FEWEST_ROUNDS:
        return False
    return elapsed > (seconds if rounds >= _WANTED_ROUNDS else _OVERRUN * seconds)


def _intervals(rounds: Array) -> list[tuple[float, float]]:
    """The interval of each speed-up, by a bootstrap over whole rounds."""
    drawn = np.random.default_rng(0).integers(len(rounds), size=(400, len(rounds)))
    typical = np.log(np.quantile(rounds, _QUANTILE, axis=0))
    resampled = np.log(np.quantile(rounds[drawn], _QUANTILE, axis=1))
    ends = [
        percentile_interval(typical[0] - own, resampled[:, 0] - resampled[:, index], len(rounds))
        for index, own in enumerate(typical)
    ]
    return [(float(np.exp(low)), float(np.exp(high))) for low, high in ends]
