"""The record that a party keeps of each run in which it takes part alone. It holds no id."""
