"""Phantoms, coils, masks, trajectories and flaws."""
