"""What happened to an embedding, in words: the region whose share changed most, and its rows."""

import numpy as np

from streamdrift.detectors.base import CandidateFinding, Evidence
from streamdrift.detectors.scan import evidence
from streamdrift.records.batch import Flags, Floats
from streamdrift.sketches.bins import MISSING
from streamdrift.sketches.examples import examples_in
from streamdrift.sketches.regions import FAR, LARGE_NORM, SMALL_NORM, region_groups, region_runs
from streamdrift.wording import listing, percent

MAX_EXAMPLES = 5

_QUOTED_EXAMPLES, _MAX_QUOTED_LENGTH = 3, 64
# A run of shells joins the finding with this much evidence: that of 2.5 standard errors, and a
# share of the strongest run's, which keeps slight changes out of a large window's finding.
_MIN_EVIDENCE, _MIN_EVIDENCE_SHARE = 2.5**2 / 2, 0.05
_REGION = "lie in a region that held {} of the reference"
_OUTSIDE = {
    FAR: "lie far from the usual ones, in a region that held {} of the reference",
    SMALL_NORM: "have an unusually small norm, as {} of the reference had",
    LARGE_NORM: "have an unusually large norm, as {} of the reference had",
}


def region_finding(window: Evidence, feature: int) -> CandidateFinding:
    before, after = (
        each.counts[feature, :MISSING].astype(np.float64) for each in (window.usual, window.sketch)
    )
    regions = len(window.context.encoder.binning.embeddings[feature])
    bins = np.flatnonzero(_most_changed(before, after, regions))
    usual, seen = (each[bins].sum() / max(each.sum(), 1) for each in (before, after))
    main = int(bins[after[bins].argmax()])
    where = _OUTSIDE.get(main, _REGION) if after[main] > 0.9 * after[bins].sum() else _REGION
    message = f"{window.name(feature)} changed: {percent(seen)} of rows "
    message += where.format(percent(usual))
    ids: list[str] = []
    # A summary's examples come from all of its rows, so they would mislead about one segment.
    if seen > usual and not window.is_segment:
        by_growth = bins[np.argsort(-after[bins] / (before[bins] + 1), kind="stable")]
        ids = examples_in(window.summary.examples, feature, by_growth.tolist())[:MAX_EXAMPLES]
    if quoted := [repr(each) for each in ids if len(each) <= _MAX_QUOTED_LENGTH]:
        message += f" (such as {listing(quoted[:_QUOTED_EXAMPLES])})"
    return CandidateFinding(window.moved[feature], "region", (feature,), message, None, tuple(ids))


def _most_changed(before: Floats, after: Floats, regions: int) -> Flags:
    """Flag the bins that gained rows, or those that lost them if that is far the plainer change.

    A new topic borders on several regions. So each gives its run of shells that changed most.
    """
    runs = np.array(list(region_runs(regions, outer_only=False)))
    groups = region_groups(regions)[runs[:, 0]]
    members = (runs[:, :1] <= np.arange(MISSING)) & (np.arange(MISSING) < runs[:, 1:])

    def signed_evidence(members: Flags) -> Floats:
        usual, seen = (members @ each / max(each.sum(), 1) for each in (before, after))
        nats: Floats = np.sign(seen - usual) * evidence(seen, after.sum(), usual, before.sum())
        return nats

    def union(nats: Floats) -> Flags:
        order = np.argsort(-nats, kind="stable")
        best = order[np.unique(groups[order], return_index=True)[1]]
        needed = min(max(_MIN_EVIDENCE, _MIN_EVIDENCE_SHARE * nats.max()), nats.max())
        return np.asarray(members[best[nats[best] >= needed]].any(axis=0))

    nats = signed_evidence(members)
    gained, lost = union(nats), union(-nats)
    return lost if -signed_evidence(lost) > 2 * signed_evidence(gained) else gained
