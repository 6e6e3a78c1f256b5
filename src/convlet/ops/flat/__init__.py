"""The general back end, which keeps a batch as flat arrays with offsets."""
