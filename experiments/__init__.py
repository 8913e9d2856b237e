"""Scripts that make the figures and benchmarks of docs/: `python -m experiments.NAME`."""
