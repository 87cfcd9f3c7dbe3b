"""The encoders by their names in the config. The ranker itself knows `ub_grua` and `none`."""

from clicktide.models.caen.item_encoder import CAENNF, CAENNH, CAENNS, ItemEncoder
from clicktide.models.encoders.attentive import DIN, SHAN, ATRank, ATRankT
from clicktide.models.encoders.base import HistoryEncoder
from clicktide.models.encoders.convolutional import Caser, CNNPooling
from clicktide.models.encoders.pooling import PNN, SVDPlusPlus, YoutubeNet
from clicktide.models.encoders.preference import DMFP, DMFPLong, DMFPShort
from clicktide.models.encoders.recurrent import DIEN, GRU4Rec
from clicktide.models.encoders.visitors import DIB, IBGRUA, TIEN, TopoLSTM, VisitorEncoder

HISTORY_ENCODERS: dict[str, type[HistoryEncoder]] = {
    "svdpp": SVDPlusPlus,
    "youtubenet": YoutubeNet,
    "pnn": PNN,
    "gru4rec": GRU4Rec,
    "caser": Caser,
    "atrank": ATRank,
    "atrank_t": ATRankT,
    "dien": DIEN,
    "din": DIN,
    "cnn_pooling": CNNPooling,
    "shan": SHAN,
    "dmfp": DMFP,
    "dmfp_l": DMFPLong,
    "dmfp_s": DMFPShort,
}
STATE_ENCODERS: dict[str, type[ItemEncoder]] = {
    "caen": ItemEncoder,
    "caen_ns": CAENNS,
    "caen_nh": CAENNH,
    "caen_nf": CAENNF,
}
VISITOR_ENCODERS: dict[str, type[VisitorEncoder]] = {
    "topo_lstm": TopoLSTM,
    "dib": DIB,
    "ib_grua": IBGRUA,
    "tien": TIEN,
}
