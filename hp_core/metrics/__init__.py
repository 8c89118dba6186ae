"""Metrics, each as measure (on shards of samples), merge and score."""
