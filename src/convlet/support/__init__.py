"""What every room needs: compiled kernels, threads and safe writing."""
