"""One party: its inputs, its part in a run, and its outputs."""
