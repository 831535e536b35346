"""The problem stated again in plain NumPy and CVXPY, sharing no code with the package."""

import cvxpy as cp
import numpy as np


def random_data(seed, n, p):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, p)) @ (np.eye(p) + rng.standard_normal((p, p)) * (rng.random((p, p)) < 2.5 / p) / 2)


def random_covariance(seed, n, p):
    return np.cov(random_data(seed, n, p).T, bias=True)


def norm(precision, weights=1.0):
    return (np.where(precision != 0, weights, 0.0) * np.abs(precision) * (1 - np.eye(len(precision)))).sum()


def objective(S, precision, alpha, weights=1.0):
    return (
        -2 * np.log(np.linalg.cholesky(precision).diagonal()).sum()
        + np.vdot(S, precision)
        + alpha * norm(precision, weights)
    )


def optimum(S, alpha, labels=None, weights=1.0, constraints=lambda precision: [], extra=lambda precision: 0):
    """By an interior-point solver, with a variable for every cell and an equation for every tie."""
    precision = cp.Variable(S.shape, symmetric=True)
    rules = constraints(precision)
    for label in [] if labels is None else np.unique(labels):
        cells = precision[np.nonzero(np.triu(labels == label))]
        if label == 0 or cells.size > 1:
            rules.append(cells == 0 if label == 0 else cells[1:] == cells[0])
    penalty = alpha * cp.sum(cp.multiply(weights * (1 - np.eye(len(S))), cp.abs(precision)))
    cost = cp.trace(S @ precision) - cp.log_det(precision) + penalty + extra(precision)
    return cp.Problem(cp.Minimize(cost), rules).solve("CLARABEL")


def hidden_optimum(S, alpha, strength, constraints=lambda sparse_part: []):
    P, L = cp.Variable(S.shape, symmetric=True), cp.Variable(S.shape, PSD=True)
    cost = cp.trace(S @ (P - L)) - cp.log_det(P - L) + 2 * alpha * cp.sum(cp.abs(cp.upper_tri(P)))
    return cp.Problem(cp.Minimize(cost + strength * cp.trace(L)), constraints(P)).solve("CLARABEL")


def obeys(precision, labels):
    values = np.zeros(labels.max() + 1)
    values[labels] = precision
    values[0] = 0
    return np.array_equal(values[labels], precision)


def chain_labels(p, n_times, effects):
    """Labels for `effects[h] = (diagonal, network)`, one cell at a time."""
    labels, numbers = np.zeros((p * n_times, p * n_times), dtype=int), {}
    for row, column in zip(*np.triu_indices(p * n_times), strict=True):
        (t, i), (u, j) = divmod(row, p), divmod(column, p)
        effect = effects[u - t][int(i != j)] if u - t < len(effects) else "zero"
        if effect != "zero":
            key = {"constant": (), "stationary": (i, j), "by_time": (t,), "free": (t, i, j)}[effect]
            labels[row, column] = labels[column, row] = numbers.setdefault((u - t, i == j, key), len(numbers) + 1)
    return labels


def random_labels(seed, p):
    """Some zeros, some ties among the edges, and some among the diagonal."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(1, 2 * p, (p, p)) * (rng.random((p, p)) < 0.75), 1)
    return upper + upper.T + np.diag(2 * p + rng.integers(p, size=p))


def autoregression(seed, A, n_times, n_replicates=1):
    rng = np.random.default_rng(seed)
    series = rng.standard_normal((n_replicates, n_times + 50, len(A)))
    for t in range(1, n_times + 50):
        series[:, t] += series[:, t - 1] @ A.T
    return series[:, 50:]


def window_moments(series, order):
    """Of each time with the `order` before it, the oldest first, for series of shape (replicates, times, p)."""
    windows = np.array([one[t - order : t + 1].ravel() for one in series for t in range(order, len(one))])
    return windows.T @ windows / len(windows), len(windows)


def conditional_optimum(C, p, n, alpha, constraints=lambda blocks: [], hidden=None):
    """The blocks of an endless chain's precision, by the barrier form of the conditional likelihood."""
    X, order = cp.Variable(C.shape, PSD=True), len(C) // p - 1
    blocks = [
        sum(X[t * p : (t + 1) * p, (t + h) * p : (t + h + 1) * p] for t in range(order + 1 - h))
        for h in range(order + 1)
    ]
    cost = cp.trace(C @ X) - (1 - 1 / n) * cp.log_det(X[-p:, -p:]) - cp.log_det(X) / n
    if hidden is not None:
        L = cp.Variable((p, p), PSD=True)
        blocks[0], cost = blocks[0] + L, cost + hidden * cp.trace(L)
    sizes = cp.sum(cp.abs(cp.multiply(blocks[0], 1 - np.eye(p)))) + 2 * sum(cp.sum(cp.abs(b)) for b in blocks[1:])
    cp.Problem(cp.Minimize(cost + alpha * sizes), constraints(blocks)).solve("CLARABEL")
    return np.hstack([block.value for block in blocks])
