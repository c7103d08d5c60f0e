"""Benchmarks for cotenant. Run them through scripts/bench."""
