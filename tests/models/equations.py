"""The papers' equations in NumPy, for one user or item at a time, with a layer's own weights."""

import numpy as np
from scipy.special import expit, softmax


def assert_close(found, expected, tolerance=1e-5):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def relu(values):
    return np.maximum(values, 0)


def linear(layer, inputs):
    return inputs @ np.float64(layer.kernel) + (np.float64(layer.bias) if layer.use_bias else 0)


def gru(layer, inputs):
    return gru_with([np.float64(w) for w in layer.weights], inputs)


def gru_with(weights, inputs):
    gate_kernel, gate_bias, kernel, bias = weights
    states = [np.zeros(len(bias))]
    for x in inputs:
        h = states[-1]
        reset, update = np.split(expit(np.append(x, h) @ gate_kernel + gate_bias), 2)
        candidate = np.tanh(np.append(x, reset * h) @ kernel + bias)
        states.append(update * h + (1 - update) * candidate)
    return np.array(states)[1:]


def attention(query, keys, values, heads):
    """CAEN's eq. 2 in each head, joined as in eq. 3."""
    if not len(keys):
        return np.zeros(values.shape[1])
    split = [np.split(matrix, heads, axis=-1) for matrix in (query, keys, values)]
    return np.concatenate(
        [softmax(k @ q / np.sqrt(len(q))) @ v for q, k, v in zip(*split, strict=True)]
    )


def multi_head(layer, query, keys, values):
    """CAEN's eq. 3."""
    projected = linear(layer.query, query), linear(layer.key, keys), linear(layer.value, values)
    return linear(layer.out, attention(*projected, layer.heads))


def attribute_attention(layer, attribute, users):
    return attention(linear(layer.query, attribute), linear(layer.key, users), users, layer.heads)


def personalized_attention(layer, user, attribute, hidden, attributes):
    return multi_head(layer, np.append(user, attribute), np.hstack([hidden, attributes]), hidden)


def time_decay(layer, ages):
    """DMFP's eq. 1."""
    return np.exp(-np.exp(layer.SPEED * float(layer.log_rate)) * np.float64(ages))


def multi_hop(layer, events):
    """Eqs. 8 to 11: the long-term preference, A and P."""
    logits = linear(layer.hops, relu(linear(layer.hidden, events))).T
    hops = softmax(logits, axis=1) if len(events) else logits
    return (hops @ events).mean(0), hops, np.sum((hops @ hops.T - np.eye(len(hops))) ** 2)


def feature_self_attention(layer, events):
    """Eqs. 15 to 20."""
    attended = []
    for h_i in events:
        mixed = [linear(layer.target, h_i) + linear(layer.source, h_j) for h_j in events]
        beta = softmax(linear(layer.align, np.tanh(mixed)), axis=0)
        attended.append((beta * events).sum(0))
    return np.mean(attended, 0) if attended else np.zeros(events.shape[1])


def vertical_convolution(layer, events):
    """Eqs. 21 and 22. The maps are joined feature by feature."""
    filters = zip(np.float64(layer.filters.kernel).T, np.float64(layer.filters.bias), strict=True)
    maps = [relu(omega @ events + bias) for omega, bias in filters]
    return relu(linear(layer.project, np.transpose(maps).ravel()))


def mixing(layer, attended, convolved):
    """Eq. 23."""
    return relu(linear(layer.mix, np.append(attended, convolved)))


def fusion(layer, long_term, short_term):
    """Eqs. 24 and 25."""
    w_s7, w_s8 = np.split(np.float64(layer.gate.kernel), 2)
    gate = expit(long_term @ w_s7 + short_term @ w_s8 + np.float64(layer.gate.bias))
    return gate * long_term + (1 - gate) * short_term
