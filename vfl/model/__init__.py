"""Objectives, and what a party stores: its share of a model, and checkpoints."""
