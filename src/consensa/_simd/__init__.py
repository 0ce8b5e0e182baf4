"""Compiling, and vectors. The only place that knows LLVM or Numba's internals."""
