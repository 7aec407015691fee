"""Matrix-free operators and solvers. Batch axes come first, spatial axes last."""
