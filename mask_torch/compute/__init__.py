"""How a fitted kernel is run: in blocks, within memory, here or on a cluster."""
