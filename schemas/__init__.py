"""Every name and shape: config, input tables, examples, signatures and results."""
