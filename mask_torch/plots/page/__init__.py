"""The map as one HTML file: what it holds is chosen here, and assets/ shows it."""
