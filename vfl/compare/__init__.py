"""Jobs against backends, in one table."""
