"""Experiments and comparisons with other tools."""
