"""Screening: what each party's columns are worth, without training."""
