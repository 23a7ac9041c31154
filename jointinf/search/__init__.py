"""Our own searches."""
