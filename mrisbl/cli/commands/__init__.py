"""One command a file. Each imports heavy libraries only when it runs."""
