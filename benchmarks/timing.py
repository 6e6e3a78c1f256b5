"""Timing a job."""

import statistics
import time


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def median_of(job, runs):
    job()
    return statistics.median(seconds(job) for _ in range(runs))


def medians(jobs, rounds):
    """Each job's median time. They take turns, so that a slow spell of the machine falls on all alike.

    An untimed run comes before each timed one, or every job would start in a cache that the last one had emptied.
    """
    times = [[(job(), seconds(job))[1] for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]
