"""Methods that find editing directions in W, their file, and traversals along them."""
