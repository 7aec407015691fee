"""From a phantom or the user's images to files of fully sampled k-space."""
