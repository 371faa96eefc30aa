"""Benchmarks. Each writes a record."""
