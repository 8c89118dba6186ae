"""Steps, their content keys, the store that keeps their output, and the in-process runner."""
