"""Finding this trainer's rank and its peers, from settings and launchers."""
