"""CAEN's item encoder (figure 2): AAL, SEL and FEL once for each item, PAL for each row."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from clicktide.models.caen.layers import (
    AttributeAttention,
    FrequencyExtraction,
    MeanAudience,
    PersonalizedAttention,
    StateEvolution,
    StateProjection,
)
from clicktide.models.inputs.candidates import Candidates
from clicktide.models.inputs.lists import spans
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.inputs.states import STATE_TIMING, Items

TIMING_SCALE = 0.3


class Attention(NamedTuple):
    rows: tf.Tensor  # [states]
    weights: tf.Tensor  # [states, heads]


class ItemEncoder(keras.layers.Layer):
    AUDIENCE: type[AttributeAttention | MeanAudience] = AttributeAttention
    EVOLUTION: type[StateEvolution | StateProjection] = StateEvolution
    HAS_FREQUENCY = True

    def __init__(self, width: int, heads: int, states: int) -> None:
        super().__init__()
        self.longest = states
        self.width = 4 * width
        self.attribute_attention = self.AUDIENCE(width, heads)
        self.evolution = self.EVOLUTION(2 * width + 2, width)
        if self.HAS_FREQUENCY:
            self.frequency = FrequencyExtraction(len(STATE_TIMING) - 2, width // 2)
            self.width += width // 2
        self.personalized_attention = PersonalizedAttention(width, heads)

    def encode(
        self, items: Items, attributes: tf.Tensor, users: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        """What does not depend on the user: some tensors by item, and some by state."""
        counts = items.facts.state_count
        audience = self.attribute_attention(attributes, users, items.user_places, items.user_states)
        times, activity = tf.split(items.states.timing * TIMING_SCALE, 2, axis=1)
        inputs = tf.concat([audience, attributes, activity], 1)
        hidden = self.evolution.over_lists(inputs, counts, self.longest)
        latest = {"audience": audience, "hidden": hidden}
        if self.HAS_FREQUENCY:
            latest["rhythm"] = self.frequency.over_lists(times, counts, self.longest)
        keys, values = self.personalized_attention.remember(hidden, attributes)

        last = items.facts.first_state + counts - 1
        by_item = {name: tf.gather(column, last) for name, column in latest.items()}
        return by_item, {"keys": keys, "values": values}

    def call(
        self,
        users: tf.Tensor,
        attributes: tf.Tensor,
        candidates: Candidates,
        by_row: Tensors,
        by_state: Tensors,
    ) -> tuple[list[tf.Tensor], Attention]:
        """The encoder's inputs to the MLP, [rows, width] in all."""
        states, owners = spans(candidates.first_state, candidates.state_count)
        keys, values = tf.gather(by_state["keys"], states), tf.gather(by_state["values"], states)
        audience, rhythm = by_row["audience"], by_row.get("rhythm")

        if candidates.opens is not None:
            # A live state has no users yet. It is one more step of each GRU.
            opened = tf.cast(tf.where(candidates.opens), tf.int32)
            live_attributes = tf.gather_nd(attributes, opened)
            timing = tf.gather_nd(candidates.state.timing, opened) * TIMING_SCALE
            times, activity = tf.split(timing, 2, axis=1)
            inputs = tf.concat([tf.zeros_like(live_attributes), live_attributes, activity], 1)
            hidden = self.evolution.step(inputs, tf.gather_nd(by_row["hidden"], opened))
            live_keys, live_values = self.personalized_attention.remember(hidden, live_attributes)

            keys, values = tf.concat([keys, live_keys], 0), tf.concat([values, live_values], 0)
            owners = tf.concat([owners, tf.squeeze(opened, 1)], 0)
            if self.HAS_FREQUENCY:
                live_rhythm = self.frequency.step(times, tf.gather_nd(rhythm, opened))
                rhythm = tf.tensor_scatter_nd_update(rhythm, opened, live_rhythm)
            audience = tf.where(tf.expand_dims(candidates.opens, 1), 0.0, audience)

        attended, weights = self.personalized_attention(users, attributes, (keys, values), owners)
        # An MLP learns a product slowly, so the user's match with the states is handed to it.
        outputs = [attended, rhythm, users * attended, users * audience, audience]
        return [output for output in outputs if output is not None], Attention(owners, weights)


class CAENNS(ItemEncoder):
    """CAEN-NS (section 4.3): a dense layer in place of SEL."""

    EVOLUTION = StateProjection


class CAENNH(ItemEncoder):
    """CAEN-NH (section 4.3): a mean in place of AAL."""

    AUDIENCE = MeanAudience


class CAENNF(ItemEncoder):
    """CAEN-NF (section 4.3): without FEL."""

    HAS_FREQUENCY = False
