"""A scan as independent units of work: from input files to an output folder."""
