"""The machine: compiled kernels, threads, workers and memory."""
