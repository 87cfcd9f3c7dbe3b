"""The encoders that a config can choose, and that the two papers compare."""
