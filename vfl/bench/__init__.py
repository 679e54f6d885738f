"""Benchmarks of the primitives, beside other libraries."""
