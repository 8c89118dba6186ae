"""Frozen networks that score images, and the catalogue of their weights."""
