"""The kernel between single steps, whose features give an answer at every step."""
