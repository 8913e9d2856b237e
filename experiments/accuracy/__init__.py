"""Accuracy beside the peers on a folder of `.ts` sets: `python -m experiments.accuracy FOLDER`."""
