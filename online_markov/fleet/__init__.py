"""One detector per sensor, in bounded memory, with checkpoints."""
