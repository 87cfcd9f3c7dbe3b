"""Comparing and tuning models. Nothing here touches what is served."""
