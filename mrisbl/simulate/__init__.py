"""Phantoms, coils and masks."""
