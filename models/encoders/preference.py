"""DMFP's encoder (figure 2) and its two halves. Equation numbers are that paper's."""

import tensorflow as tf

from clicktide.models.dmfp.layers import (
    FeatureSelfAttention,
    FusionGate,
    MultiHopAttention,
    ShortTermMixing,
    TimeDecay,
    VerticalConvolution,
)
from clicktide.models.encoders.base import History, Sizes, Summary


class DMFPLong(Summary):
    """DMFP_L, eqs. 1 to 10: the long-term preference."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.long_decay = TimeDecay()
        self.multi_hop = MultiHopAttention(sizes.event, sizes.hops)

    def preference(self, history: History) -> tuple[tf.Tensor, tf.Tensor | None]:
        decay, users = self.long_decay(history.ages), tf.size(history.lengths)
        return self.multi_hop(history.vectors, history.places, decay, history.owners, users)


class DMFPShort(Summary):
    """DMFP_S, eqs. 14 to 23: the short-term preference."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.short_decay = TimeDecay()
        self.self_attention = FeatureSelfAttention(sizes.event)
        self.convolution = VerticalConvolution(sizes.short, sizes.event, sizes.filters)
        self.mixing = ShortTermMixing(sizes.event)

    def summarize(self, history: History) -> tf.Tensor:
        events, ages, present = history.latest(self.short)
        events *= self.short_decay(ages)[:, :, None]
        return self.mixing(self.self_attention(events, present), self.convolution(events))


class DMFP(DMFPShort, DMFPLong):
    """Both halves, fused by eqs. 24 and 25."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.fusion = FusionGate(sizes.event)

    def preference(self, history: History) -> tuple[tf.Tensor, tf.Tensor | None]:
        long_term, attention = DMFPLong.preference(self, history)
        return self.fusion(long_term, DMFPShort.summarize(self, history)), attention
