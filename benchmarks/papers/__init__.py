"""These benchmarks rerun the experiments of the published networks."""
