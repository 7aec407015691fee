"""Choose what to measure, by the information that each candidate adds to the posterior."""
