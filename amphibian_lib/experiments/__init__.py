"""Benchmarks, the training loop, and the files that a run keeps."""
