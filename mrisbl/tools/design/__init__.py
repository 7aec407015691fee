"""From fully sampled scans to a mask, its order of acquisition and a plot."""
