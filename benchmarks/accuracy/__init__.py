"""These benchmarks measure the quality of the predictions."""
