"""From a result and a label image to a table of regions."""
