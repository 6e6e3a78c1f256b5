"""The benchmarks share these data sets, options, tables and timers."""
