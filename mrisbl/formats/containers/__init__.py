"""Files that hold named arrays. Each module lists those of one format as `Stored` arrays."""
