"""Linear models: HeteroLR and VFLwC."""
