"""CAEN's layers. States and their users are flat lists, so padding costs nothing.

The State Partition Layer has no weights: `features.states` cuts the stored states, and
`models.inputs.states` describes them and opens the live one.
"""

import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.lists import Lists
from clicktide.models.inputs.states import STATE_TRAITS, squash
from clicktide.models.layers.attention import attend_to_lists, attend_to_shared
from clicktide.models.layers.dense import dense
from clicktide.models.layers.gru import GRU


class AttributeEmbedding(keras.layers.Layer):
    """A state's traits -> its attribute vector, alpha."""

    def __init__(self, other_attributes: int, width: int) -> None:
        super().__init__()
        # Brings each trait to about unit range, in the order of STATE_TRAITS.
        self._scales = (0.5, 5.0, 1.0, 2.0, 5.0) + (1.0,) * other_attributes
        self.project = dense(len(STATE_TRAITS) + other_attributes, width, "tanh")

    def call(self, traits: tf.Tensor) -> tf.Tensor:
        return self.project(squash(traits * self._scales))


class AttributeAttention(keras.layers.Layer):
    """AAL (section 3.4.2): a state's attribute attends to its users. Values are not projected."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = dense(width, width, bias=False)
        self.key = dense(width, width, bias=False)

    def call(
        self, attributes: tf.Tensor, users: tf.Tensor, places: tf.Tensor, states: tf.Tensor
    ) -> tf.Tensor:
        """[states, width]; zeros without users. `users[place]` is one of a state's users."""
        queries, keys = self.query(attributes), self.key(users)
        return attend_to_shared(queries, keys, users, places, states, self.heads)


class MeanAudience(keras.layers.Layer):
    """In place of AAL (section 4.3): the mean of a state's users."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()

    def call(
        self, attributes: tf.Tensor, users: tf.Tensor, places: tf.Tensor, states: tf.Tensor
    ) -> tf.Tensor:
        return Lists(states, tf.shape(attributes)[0]).mean(tf.gather(users, places))


class StateProjection(keras.layers.Layer):
    """In place of SEL (section 4.3): a dense layer, which sees each state alone."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.project = dense(inputs, units, "tanh")

    def step(self, inputs: tf.Tensor, hidden: tf.Tensor) -> tf.Tensor:
        return self.project(inputs)

    def over_lists(self, inputs: tf.Tensor, lengths: tf.Tensor, longest: int) -> tf.Tensor:
        return self.project(inputs)


class StateEvolution(GRU):
    """SEL (section 3.3): a GRU over an item's states, giving the H of eq. 5."""


class FrequencyExtraction(GRU):
    """FEL (section 3.3): a GRU over the times of an item's changes, as gaps and ages."""


class PersonalizedAttention(keras.layers.Layer):
    """PAL (eqs. 3 to 5): [user, current attribute] attends to [H, A], with H as the values."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = dense(2 * width, width, bias=False)
        self.key = dense(2 * width, width, bias=False)
        self.value = dense(width, width, bias=False)
        self.out = dense(width, width, bias=False)

    def remember(self, hidden: tf.Tensor, attributes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The states' keys and values, which do not depend on the user."""
        return self.key(tf.concat([hidden, attributes], 1)), self.value(hidden)

    def call(
        self,
        users: tf.Tensor,
        attributes: tf.Tensor,
        memory: tuple[tf.Tensor, tf.Tensor],
        owners: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """[rows, width] and each state's weight in each head. `owners` are the states' rows."""
        queries = self.query(tf.concat([users, attributes], 1))
        states = Lists(owners, tf.shape(queries)[0], ordered=False)
        attended, weights = attend_to_lists(queries, *memory, states, self.heads)
        return self.out(attended), weights
