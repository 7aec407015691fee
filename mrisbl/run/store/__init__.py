"""The output folder: whose run it holds, its stored units, and the files of its result."""
