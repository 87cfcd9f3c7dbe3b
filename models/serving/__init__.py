"""SavedModels that carry their snapshot."""
