"""Sizes above any real use, which keep a damaged or hostile file from taking all the memory or the disk."""

MAX_PIXELS = 120_000_000
"""In one stored image."""
MAX_FILE_BYTES = 2**30
"""Of one image file or label file, once unpacked."""
MAX_EXPANSION = 200
"""How many times its own size a zip may unpack to, once that is more than `MAX_FILE_BYTES`."""
MAX_IDX_BYTES = 2**34
MAX_CLASSES = 100_000
MAX_SIDE = 8192
"""Of a prepared image."""
MAX_PREPARED_BYTES = 2**43
