"""One module for each dataset format. Each adds a `Reader` to `READERS`."""
