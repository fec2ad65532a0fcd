import statistics
import time


def medians(rounds=15, repeats=3, **candidates):
    """Seconds for each. They take turns, so that a noisy neighbour slows all alike."""
    times = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, candidate in candidates.items():
            time.sleep(0.05)  # the last one's threads stop spinning
            candidate()
            for _ in range(repeats):
                start = time.perf_counter()
                candidate()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
