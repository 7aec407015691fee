"""The commands beside `recon`, one module or folder each."""
