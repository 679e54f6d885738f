"""What a host allows a guest over all runs. Each term is checked before the answer leaves."""
