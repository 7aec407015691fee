"""Bayesian inference for linear problems. Knows nothing of MRI."""
