"""The morning report: one page and one JSON file for each run, and an index of runs."""
