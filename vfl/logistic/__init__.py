"""Logistic regression: HeteroLR and VFLwC."""
