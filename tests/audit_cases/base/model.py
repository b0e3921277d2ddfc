"""Logistic regression by stochastic gradient descent. A row is (features, label); the last weight is the bias."""

import csv
import math
import random

FEATURES = ["vibration", "heat", "pressure", "flow", "age"]


def load(path="data.csv", target="failed"):
    with open(path, newline="") as f:
        return [([float(r[name]) for name in FEATURES], int(r[target])) for r in csv.DictReader(f)]


def split(rows, share=0.7):
    cut = round(len(rows) * share)
    return rows[:cut], rows[cut:]


def probability(weights, x):
    z = weights[-1] + sum(w * v for w, v in zip(weights[:-1], x, strict=True))
    return 0.5 * (1 + math.tanh(z / 2))


def predict(weights, x):
    return int(probability(weights, x) >= 0.5)


def fit(rows, epochs=8, rate=0.02, seed=0, start=None):
    rng = random.Random(seed)
    weights = list(start or [0.0] * (len(FEATURES) + 1))
    for _ in range(epochs):
        for x, y in rng.sample(rows, len(rows)):
            step = rate * (y - probability(weights, x))
            weights = [w + step * v for w, v in zip(weights, [*x, 1.0], strict=True)]
    return weights


def accuracy(weights, rows):
    return sum(predict(weights, x) == y for x, y in rows) / len(rows)


def loss(weights, x, y):
    p = probability(weights, x)
    return -math.log(max(p if y else 1 - p, 1e-12))
