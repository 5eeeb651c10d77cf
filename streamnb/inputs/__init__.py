"""Events, frames and arrays become one flat layout that kernels can read."""
