"""Model files: our own format, and a reader for each foreign one."""
