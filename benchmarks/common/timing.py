"""These functions time a job, which is a function without arguments."""

import statistics
import time


def timed(job):
    """Return the job's result and the seconds that it took."""
    started = time.perf_counter()
    result = job()
    return result, time.perf_counter() - started


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def warm_seconds(job):
    """Time the second of two runs, since the first starts in a cache that another job has emptied."""
    job()
    return seconds(job)


def median_seconds(job, runs):
    """Return the median time of so many runs, after one untimed run."""
    job()
    return statistics.median(seconds(job) for _ in range(runs))


def interleaved_medians(jobs, rounds):
    """Return each job's median time. They take turns, so that a slow spell of the machine falls on all alike."""
    times = [[warm_seconds(job) for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def predict_one_by_one(predict, texts):
    for text in texts:
        predict([text])
