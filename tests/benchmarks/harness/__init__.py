"""Builds the benchmark programs, runs them and reports."""
