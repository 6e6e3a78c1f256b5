"""Run a benchmark from the root of the checkout, as in `python -m benchmarks.accuracy.classification --help`."""
