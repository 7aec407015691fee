"""Files whose headers describe the acquisition."""
