"""Plumbing that every call shares: arrays, limits, kernels, workers, files and the registry of backends."""
