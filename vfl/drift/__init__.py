"""Whether the rows to score are still like those of training."""
