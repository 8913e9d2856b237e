"""Kernel methods in scikit-learn's conventions."""
