"""The work of each node of the graph. Stages hand folders to each other."""
