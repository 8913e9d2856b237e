"""Codes in which amino acids that often replace each other lie close together."""

import numpy as np

LETTERS = "ARNDCQEGHILKMFPSTWYV"

# The lower triangle of BLOSUM62 (Henikoff and Henikoff, 1992), in the order of LETTERS.
_BLOSUM62 = """
 4
-1  5
-2  0  6
-2 -2  1  6
 0 -3 -3 -3  9
-1  1  0  0 -3  5
-1  0  0  2 -4  2  5
 0 -2  0 -1 -3 -2 -2  6
-2  0  1 -1 -3  0  0 -2  8
-1 -3 -3 -3 -1 -3 -3 -4 -3  4
-1 -2 -3 -4 -1 -2 -3 -4 -3  2  4
-1  2  0 -1 -3  1  1 -2 -1 -3 -2  5
-1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5
-2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6
-1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7
 1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4
 0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5
-3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11
-2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7
 0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4
"""

# Kyte and Doolittle (1982), in the same order.
_HYDROPATHY = """
1.8 -4.5 -3.5 -3.5 2.5 -3.5 -3.5 -0.4 -3.2 4.5 3.8 -3.9 1.9 2.8 -1.6 -0.8 -0.7 -0.9 -1.3 4.2
"""
WIDTH = len(LETTERS) + 2


def codes() -> np.ndarray:
    """(20, 22), of mean squared length 1: a row of BLOSUM62, the hydropathy and the charge.

    The row has two thirds of that. It alone would put opposite charges close together.
    """
    scores = np.zeros((len(LETTERS), len(LETTERS)))
    rows, columns = np.tril_indices(len(LETTERS))
    scores[rows, columns] = scores[columns, rows] = np.array(_BLOSUM62.split(), dtype=float)
    scores -= scores.mean(axis=0)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    charges = [(letter in "KR") - (letter in "DE") for letter in LETTERS]
    traits = np.column_stack([np.array(_HYDROPATHY.split(), dtype=float), charges])
    traits = (traits - traits.mean(axis=0)) / traits.std(axis=0)
    return np.hstack([2 * scores, traits]) / np.sqrt(6)
