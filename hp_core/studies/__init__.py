"""Studies. Each builds a graph of steps for a scale, and runs nothing."""
