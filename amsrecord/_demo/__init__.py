"""A real simulation to record: the Sod shock tube."""
