"""A fitted kernel, computed again in plain float64 NumPy from a description of it.

The description is a tree of `SimpleNamespace`. Each has the `type` and the fields of one part of
the fitted kernel, with arrays for its tensors and lists of arrays (T, m) for its sequences.

    cleaning.py     wild values, absent channels and constant channels
    extras.py       times, sparse channels and facts
    views.py        each view of a sequence, in the table `VIEWS`
    recursion.py    the network's kernel between steps
    terms.py        a view's kernel, exact or through landmarks, in the table `TERMS`
    assembly.py     the weights and the centre
    fitted.py       the statistics that were measured on the training sequences
    comparison.py   each stage against what the estimator gave
"""
