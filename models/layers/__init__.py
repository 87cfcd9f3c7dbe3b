"""Layers that both models use."""
