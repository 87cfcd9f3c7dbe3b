"""Asking the pushed models, and the logs, from this machine."""
