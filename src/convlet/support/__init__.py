"""Every package may use these helpers for arrays, files, threads and messages."""
