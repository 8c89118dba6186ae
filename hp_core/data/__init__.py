"""Readers for each dataset format, and preparation into shards of fixed-size pixels."""
