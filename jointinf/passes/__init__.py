"""Passes rewrite the flat model into one that is easier to solve. Each holds its own inverse."""
