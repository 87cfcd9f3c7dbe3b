"""Encoders that slide filters over the events."""

import tensorflow as tf

from clicktide.models.encoders.base import History, Sizes, Summary
from clicktide.models.encoders.parts import WindowPooling, on_last_axis
from clicktide.models.layers.dense import dense


class CNNPooling(Summary):
    """CNN+Pooling (DMFP's section V-A): the history as a sentence, with max pooling over time."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.windows = WindowPooling(sizes.event, heights=range(1, 6), filters=32)
        self.out = dense(self.windows.width, sizes.event)

    def summarize(self, history: History) -> tf.Tensor:
        events, _, present = history.latest(self.steps)
        return self.out(self.windows(events, present))


class Caser(Summary):
    """Tang and Wang, WSDM 2018: two kinds of filter over the last L events, and the user's vector.

    z = ReLU(W [horizontal, vertical] + b), and the summary is W' [z, user] + b'.
    """

    reads_user = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.horizontal = WindowPooling(sizes.event, range(1, sizes.short + 1), filters=16)
        self.vertical = dense(sizes.short, sizes.filters, bias=False)
        self.hidden = dense(
            self.horizontal.width + sizes.event * sizes.filters, sizes.width, "relu"
        )
        self.out = dense(2 * sizes.width, sizes.event)

    def summarize(self, history: History) -> tf.Tensor:
        events, _, present = history.latest(self.short)
        # [users, event, filters] -> [users, event * filters]
        sums = on_last_axis(self.vertical, tf.transpose(events, [0, 2, 1]))
        sums = tf.reshape(sums, [-1, self.event * self.vertical.units])
        recent = self.hidden(tf.concat([self.horizontal(events, present), sums], 1))
        return self.out(tf.concat([recent, history.users], 1))
