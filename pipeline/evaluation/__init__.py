"""Exact metrics with intervals by user, computed and stored through TFMA."""
