"""The oracle's stages, and where their records go."""
