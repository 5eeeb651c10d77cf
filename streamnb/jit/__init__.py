"""Compiles kernels with Numba, caches them, and passes them their arguments."""
