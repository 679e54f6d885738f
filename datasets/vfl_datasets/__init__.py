"""Table readers and named data sets. The package serves vfl, and has no public names."""

__all__: list[str] = []
