"""The guest's HTTP interface. It knows nothing of hosts and tables."""
