"""CUDA twins of the functions marked `accelerated`, in modules of the same names."""
