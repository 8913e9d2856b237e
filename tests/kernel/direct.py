"""Eq. 9 as the paper writes it, in long double: Sigma forward, Pi backward, then their product.

It shares no code and no rearrangement with the package.
"""

import math

import numpy as np

WIDE = np.longdouble
PI = np.arccos(WIDE(-1))
DEFAULTS = {
    "sigma_w": 1.3,
    "sigma_u": 1.0,
    "sigma_b": 0.5,
    "sigma_v": 1.0,
    "readout": "mean",
    "activation": "relu",
    "n_layers": 1,
    "bidirectional": False,
    "kind": "ntk",
}


def expectations(activation, covariance, q, q_other):
    """E[phi phi] and E[phi' phi']."""
    if activation == "erf":
        p = (1 + 2 * q) * (1 + 2 * q_other)
        return 2 / PI * np.arcsin(2 * covariance / np.sqrt(p)), 4 / PI / np.sqrt(
            p - 4 * covariance**2
        )
    s = np.sqrt(q * q_other)
    cosine = np.clip(covariance / np.where(s == 0, 1, s), -1, 1)
    theta = np.arccos(cosine)
    sine = np.sqrt((1 - cosine) * (1 + cosine))
    return s * (sine + (PI - theta) * cosine) / (2 * PI), (PI - theta) / (2 * PI)


def sigma_and_pi(x, y, **settings):
    """Sigma and Pi of each layer, and the NNGP kernel, for the forward direction."""
    s = DEFAULTS | settings
    w2, u2, b2, v2 = (WIDE(s[name]) ** 2 for name in ("sigma_w", "sigma_u", "sigma_b", "sigma_v"))
    x, y = (np.asarray(side, dtype=WIDE).reshape(len(side), -1) for side in (x, y))
    inputs = (x[:, None] * y).sum(-1) / x.shape[1]
    own_inputs = [(side * side).sum(-1) / x.shape[1] for side in (x, y)]

    def layer(inputs, own_inputs):
        variances, squares = [], []
        for drive in own_inputs:
            q, square = np.zeros_like(drive), np.zeros(len(drive) + 1, WIDE)
            for t in range(len(drive)):
                q[t] = w2 * square[t] + u2 * drive[t] + b2
                square[t + 1] = (
                    q[t] / 2
                    if s["activation"] == "relu"
                    else expectations("erf", q[t], q[t], q[t])[0]
                )
            variances.append(q)
            squares.append(square[1:])
        sigma, d = np.zeros_like(inputs), np.zeros_like(inputs)
        v = np.zeros((len(x) + 1, len(y) + 1), WIDE)
        for t in range(len(x)):
            sigma[t] = w2 * v[t, :-1] + u2 * inputs[t] + b2
            v[t + 1, 1:], d[t] = expectations(
                s["activation"], sigma[t], variances[0][t], variances[1]
            )
            same = (sigma[t] == variances[0][t]) & (sigma[t] == variances[1])
            v[t + 1, 1:][same] = squares[0][t]  # or acos would turn one rounding into 1e-9
        return sigma, d, v[1:, 1:], squares

    sigmas, derivatives = [], []
    for _ in range(s["n_layers"]):
        sigma, d, inputs, own_inputs = layer(inputs, own_inputs)
        sigmas.append(sigma)
        derivatives.append(d)

    def weights(length):
        if s["readout"] == "last":
            return (np.arange(length) == length - 1).astype(WIDE)
        return np.ones(length, WIDE) / (length if s["readout"] == "mean" else 1)

    above = v2 * np.outer(weights(len(x)), weights(len(y)))
    nngp, pis = (above * inputs).sum(), []
    for d in reversed(derivatives):
        pi = np.zeros((len(x) + 1, len(y) + 1), WIDE)
        for t in reversed(range(len(x))):
            pi[t, :-1] = d[t] * (above[t] + w2 * pi[t + 1, 1:])
        pis.insert(0, pi[:-1, :-1])
        above = u2 * pis[0]
    return np.array(sigmas), np.array(pis), nngp


def pair(x, y, **settings):
    s, total = DEFAULTS | settings, 0
    for step in (1, -1) if s["bidirectional"] else (1,):
        sigma, pi, nngp = sigma_and_pi(np.asarray(x)[::step], np.asarray(y)[::step], **settings)
        total += nngp + ((sigma * pi).sum() if s["kind"] == "ntk" else 0)
    return total


def gram(X, normalize=False, **settings):
    result = np.zeros((len(X), len(X)), WIDE)
    for i, j in zip(*np.tril_indices(len(X)), strict=True):
        result[i, j] = result[j, i] = pair(X[i], X[j], **settings)
    norms = np.sqrt(np.diag(result))
    return result / np.outer(norms, norms) if normalize else result


def error(found, expected):
    """The largest error, relative to sqrt(K(x, x) K(y, y))."""
    norms = np.sqrt(np.diag(expected))
    worst = float((abs(np.asarray(found, dtype=WIDE) - expected) / np.outer(norms, norms)).max())
    return math.inf if math.isnan(worst) else worst
