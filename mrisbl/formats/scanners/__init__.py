"""Files whose headers describe the acquisition. Each reader has `open_source(path, options)`."""
