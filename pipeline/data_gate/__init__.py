"""Statistics of each day of logs, and the gate that keeps bad days out of everything after it."""
