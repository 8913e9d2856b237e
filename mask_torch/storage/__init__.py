"""Saved models and their migrations, matrices on disk, and atomic writes."""
