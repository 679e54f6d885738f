"""Where parties start: as processes, threads or containers, or in a real deployment."""
