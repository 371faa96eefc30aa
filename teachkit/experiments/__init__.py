"""Recipes, the training loop and benchmarks. Each writes a result record."""
