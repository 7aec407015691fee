"""Files: readers that give a Scan, and writers that take a result."""
