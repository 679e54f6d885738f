"""One party's way through a run: its session, training, prediction and resuming."""
