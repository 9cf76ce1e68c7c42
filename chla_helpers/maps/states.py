"""The four states of a place on one date, from the sums of its pixels."""

import numpy as np
import pandas as pd

from ..spectra.parameters import is_chlorophyll
from .sums import TRACE

POSSIBLE, UNLIKELY, CANNOT_TELL = "possible", "unlikely", "cannot tell"
HIDDEN = "most of the water is under cloud or ice, or outside the scene"
BLOOM_SHARE, MOST = 0.1, 0.5


def bloom_word(parameter: str) -> str:
    """What to call water that reaches the threshold: only Chl-a makes it a "bloom".

    Parameters
    ----------
    parameter : str

    Returns
    -------
    str
    """
    return "bloom" if is_chlorophyll(parameter) else "exceedance"


def states_of(
    sums: pd.DataFrame,
    mean_high: pd.Series,
    extent: pd.Series,
    min_clear_share: float,
    threshold: float | None,
    parameter: str,
) -> pd.DataFrame:
    """`state` and `reason`, from the first rule that holds. `extent` counts the usual water."""
    bloom, algae = bloom_word(parameter), is_chlorophyll(parameter)
    # Shares are of no less than this, so that a few pixels between clouds raise no alarm.
    least = (min_clear_share * extent).clip(lower=1)
    seen, is_open = (np.maximum(sums[where] + sums.scum, least) for where in ("water", "open"))
    doubts = {
        "most of the usual water is dry or covered": sums.unseen,
        "most of the water is in sun glint": sums.glint,
        "most of the water may show its bottom, or mud": sums.bottom,
        "most of the water is unlike the model's training set": sums.flagged,
    }
    doubts = {why: pixels >= MOST * extent for why, pixels in doubts.items()}
    rules = [
        (bloom, "scum or floating plants lie offshore", algae & (sums.open_scum > TRACE * seen)),
        (bloom, "the open water is surely over the threshold", sums.sure >= BLOOM_SHARE * is_open),
        (POSSIBLE, "some open water reads over the threshold", sums.bloom > TRACE * is_open),
        (
            POSSIBLE,
            "doubtful water reads over the threshold",
            sums.reads_high >= BLOOM_SHARE * seen,
        ),
        (POSSIBLE, "scum or plants lie along the shore", algae & (sums.scum > TRACE * seen)),
        (CANNOT_TELL, HIDDEN, ~(sums.water + sums.scum + sums.unseen > MOST * extent)),
        (CANNOT_TELL, "the study sets no bloom_threshold", threshold is None),
        *((CANNOT_TELL, why, holds) for why, holds in doubts.items()),
        (CANNOT_TELL, "too little of the water can be read", sums.readable <= MOST * extent),
        (POSSIBLE, "the model's range reaches the threshold", mean_high >= (threshold or 0)),
        (UNLIKELY, "most of the water is seen, familiar and low", True),
    ]
    states, reasons, holds = zip(*rules, strict=True)
    state, reason = (np.select(holds, words, "") for words in (states, reasons))
    doubt = np.select(list(doubts.values()), [f", but {why}" for why in doubts], "")
    reason = np.where(state == CANNOT_TELL, reason, np.char.add(reason, doubt))
    return pd.DataFrame({"state": state, "reason": reason}, sums.index)
