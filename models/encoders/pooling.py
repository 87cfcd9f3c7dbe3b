"""Encoders that ignore the order of events: group I of CAEN's section 4.1.2."""

import tensorflow as tf

from clicktide.models.encoders.base import History, Sizes, Summary
from clicktide.models.inputs.lists import Lists
from clicktide.models.layers.dense import dense


def _mean(history: History) -> tf.Tensor:
    return Lists(history.owners, tf.size(history.lengths)).mean(history.events())


class SVDPlusPlus(Summary):
    """Koren, KDD 2008: q (p + sum(y) / sqrt(n)). Here y is a linear map of an event's vector."""

    reads_user = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.width = 1
        self.explicit = dense(sizes.width, sizes.event, bias=False)
        self.implicit = dense(sizes.event, sizes.event, bias=False)

    def summarize(self, history: History) -> tf.Tensor:
        root = tf.sqrt(tf.cast(history.lengths, tf.float32))[:, None]
        return self.explicit(history.users) + self.implicit(_mean(history) * root)

    def match(self, interest: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
        return [tf.reduce_sum(interest * targets, 1, keepdims=True)]


class YoutubeNet(Summary):
    """Covington et al., RecSys 2016: the mean of the events, through a ReLU layer."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.width = sizes.event
        self.hidden = dense(sizes.event, 2 * sizes.event, "relu")
        self.out = dense(2 * sizes.event, sizes.event)

    def summarize(self, history: History) -> tf.Tensor:
        return self.out(self.hidden(_mean(history)))

    def match(self, interest: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
        return [interest]


class PNN(Summary):
    """Qu et al., ICDM 2016: the mean of the events, and its products with the candidate."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.width = 2 * sizes.event + 1

    def summarize(self, history: History) -> tf.Tensor:
        return _mean(history)

    def match(self, interest: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
        product = interest * targets
        return [interest, product, tf.reduce_sum(product, 1, keepdims=True)]
