"""Files that hold named arrays. Each module has `list_arrays(path) -> dict[str, Stored]`."""
