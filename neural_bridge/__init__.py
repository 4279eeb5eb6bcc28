"""Neural Bridge: a personal AI team. Importing this package loads nothing else."""
