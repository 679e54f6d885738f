"""Starts all parties of a job on this machine."""
