"""The comparison encoders in NumPy, for one user or item at a time, with a layer's own weights.

Each gives the interest in one candidate, or the inputs to the MLP for one user.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from tests.models import equations
from tests.models.equations import gru, linear, multi_head, relu, time_decay


class Case(NamedTuple):
    events: np.ndarray
    ages: np.ndarray
    user: np.ndarray
    target: np.ndarray


def mean(rows):
    return rows.sum(0) / max(len(rows), 1)


def weighed(logits, rows):
    return softmax(logits) @ rows if len(rows) else rows.sum(0)


def states(layer, inputs):
    return gru(layer, inputs).reshape(-1, layer.units)


def intervals(layer, ages):
    places = [0 if age < 1 else min(int(np.log2(age)) + 1, 12) for age in ages]
    return np.float64(layer.vectors)[places]


def decayed(layer, case):
    return case.events * time_decay(layer, case.ages)[:, None]


def last(layer, events):
    events = events[-layer.short :]
    return np.pad(events, [(layer.short - len(events), 0), (0, 0)])


def svdpp(layer, case):
    implicit = linear(layer.implicit, case.events).sum(0) / np.sqrt(max(len(case.events), 1))
    return linear(layer.explicit, case.user) + implicit


def youtubenet(layer, case):
    return linear(layer.out, relu(linear(layer.hidden, mean(case.events))))


def pnn(layer, case):
    return mean(case.events)


def gru4rec(layer, case):
    return linear(layer.out, states(layer.gru, case.events)[-1:].sum(0))


def windows(layer, events):
    pooled = []
    for height, filters in enumerate(layer.filters, 1):
        padded = np.pad(events, [(0, height), (0, 0)])
        found = [relu(linear(filters, padded[n : n + height].ravel())) for n in range(len(events))]
        pooled.append(np.max(found, 0) if found else np.zeros(filters.units))
    return np.concatenate(pooled)


def cnn_pooling(layer, case):
    return linear(layer.out, windows(layer.windows, case.events))


def caser(layer, case):
    horizontal = windows(layer.horizontal, case.events[-layer.short :])
    vertical = last(layer, case.events).T @ np.float64(layer.vertical.kernel)
    z = relu(linear(layer.hidden, np.append(horizontal, vertical)))
    return linear(layer.out, np.append(z, case.user))


def transformer(block, x, memory):
    def norm(layer, y):
        scaled = (y - y.mean()) / np.sqrt(y.var() + 1e-6)
        return scaled * np.float64(layer.gain) + np.float64(layer.bias)

    y = norm(block.norms[0], x + multi_head(block, x, memory, memory))
    return norm(block.norms[1], y + linear(block.back, relu(linear(block.hidden, y))))


def _atrank(layer, events, target):
    encoded = np.reshape([transformer(layer.among_events, e, events) for e in events], events.shape)
    return transformer(layer.with_target, target, encoded)


def atrank(layer, case):
    return _atrank(layer, case.events + intervals(layer.time, case.ages), case.target)


def atrank_t(layer, case):
    return _atrank(layer, decayed(layer.time, case), case.target)


def din(layer, case):
    parts = (layer.from_event, layer.from_target, layer.from_product)
    kernel, bias = np.vstack([part.kernel for part in parts]), np.float64(layer.from_event.bias)
    total = np.zeros(len(case.target))
    for event in case.events:
        hidden = relu(np.concatenate([event, case.target, event * case.target]) @ kernel + bias)
        total += linear(layer.activation, hidden) * event
    return total


def dien(layer, case):
    interests, h = states(layer.gru, case.events), np.zeros(layer.gru.units)
    scores = np.exp(linear(layer.key, interests) @ case.target)
    for interest, score in zip(interests, scores, strict=True):
        x_r, x_u, x_c = np.split(linear(layer.from_input, interest), 3)
        h_r, h_u, h_c = np.split(linear(layer.from_state, h), 3)
        update = score / scores.sum() * expit(x_u + h_u)
        h = (1 - update) * h + update * np.tanh(x_c + expit(x_r + h_r) * h_c)
    return linear(layer.out, h)


def shan(layer, case):
    events = decayed(layer.long_decay, case)
    long_term = weighed(relu(linear(layer.long_key, events)) @ case.user, events)
    both = np.vstack([long_term, decayed(layer.short_decay, case)[-layer.short :]])
    return weighed(relu(linear(layer.short_key, both)) @ case.user, both)


def dmfp_l(layer, case):
    return equations.multi_hop(layer.multi_hop, decayed(layer.long_decay, case))[0]


def dmfp_s(layer, case):
    events = decayed(layer.short_decay, case)
    return equations.mixing(
        layer.mixing,
        equations.feature_self_attention(layer.self_attention, events[-layer.short :]),
        equations.vertical_convolution(layer.convolution, last(layer, events)),
    )


def dmfp(layer, case):
    return equations.fusion(layer.fusion, dmfp_l(layer, case), dmfp_s(layer, case))


def topo_lstm(layer, case):
    hidden, cells = np.zeros((2, 0, len(case.user)))
    for visitor in case.events:
        logits = linear(layer.gates, np.hstack([visitor, mean(hidden[-1:]), mean(hidden[:-1])]))
        i, f_p, f_q, o, c = np.split(logits, 5)
        cell = expit(i) * np.tanh(c) + expit(f_p) * mean(cells[-1:]) + expit(f_q) * mean(cells[:-1])
        hidden, cells = np.vstack([hidden, expit(o) * np.tanh(cell)]), np.vstack([cells, cell])
    return np.append(mean(hidden), mean(hidden) * case.user)


def dib(layer, case):
    alike = weighed(case.events @ case.user, case.events)
    return np.append(alike, alike * case.user)


def ib_grua(layer, case):
    hidden = states(layer.grua.gru, case.events)
    interest = multi_head(layer.grua, case.user, hidden, hidden)
    return np.append(interest, interest * linear(layer.grua.query, case.user))


def tien(layer, case):
    times = intervals(layer.time, case.ages)
    timed = case._replace(events=case.events + times, user=case.user + mean(case.events))
    return np.append(ib_grua(layer, timed), states(layer.evolution, times)[-1:].sum(0))
