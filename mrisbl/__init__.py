"""MRI reconstruction from undersampled k-space, with error bars and no weight to tune."""

__version__ = "0.1.0"
