"""Figures and the explorable map."""
