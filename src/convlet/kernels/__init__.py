"""Compiling numba kernels, and the SIMD and matrix routines that they share."""
