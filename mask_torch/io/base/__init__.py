"""What the readers of all formats share: bytes, limits, numbers, and the result."""
