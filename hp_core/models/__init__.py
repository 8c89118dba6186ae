"""The generators. Each architecture is one file that registers its spec."""
