"""Runs Beam pipelines, in this process or on the runner that the config names."""
