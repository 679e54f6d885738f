"""Objectives, and what a party stores: its part of a model, and checkpoints."""
