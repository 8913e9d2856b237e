"""The estimators that answer at every step of a recording, and their streams."""
