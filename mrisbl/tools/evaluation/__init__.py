"""Scoring a file of images against a reference."""
