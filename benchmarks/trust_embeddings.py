"""A new topic among real text embeddings, beside Evidently and an MMD test.

Each of the 20 newsgroups is held out in turn. Half of the other posts are the reference, and
windows are drawn from the rest, with a growing share of the held-out topic. streamdrift is shown at
its defaults. Every method is also given the threshold that flags just 1% of its calm windows.
"""

import json
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import polars as pl
from scipy.stats import norm
from threadpoolctl import threadpool_limits

import streamdrift
from benchmarks import environments
from streamdrift.decoding import Decoder

ROWS, REFERENCE = 500, 9_000
SHARES = np.array([0.02, 0.04, 0.06, 0.08, 0.1, 0.14, 0.2, 0.3])
CALM, EACH = 204, 24  # Windows without the new topic, and with each share of it.
WINDOWS = np.r_[np.zeros(CALM), SHARES.repeat(EACH)]
POWER, FALSE_ALARMS = 0.8, 0.01
BANDWIDTHS = (0.35, 0.5, 1.0, 2.0)  # Multiples of the median distance, which is the usual choice.
# Evidently is slow, so it gets every fifth topic.
FEW_TOPICS = ("alt.atheism", "comp.windows.x", "rec.sport.hockey", "soc.religion.christian")
DEFAULTS = "streamdrift at its defaults"


def newsgroups():
    """Return the posts' topics and vectors. They are embedded once, in about a minute."""
    path = environments.python("minilm").parents[1] / "newsgroups.npz"
    if not path.exists():
        environments.run("minilm", "benchmarks.newsgroups", path)
    with np.load(path) as stored:
        return stored["topics"], stored["vectors"]


def deal(rng, old, new):
    """Return the reference, the other rows, and the places among those of each window's rows."""
    reference, rest = np.split(rng.permutation(old), [REFERENCE])

    def window(count):
        usual = rng.choice(len(rest), ROWS - count, replace=False)
        return np.r_[usual, len(rest) + rng.choice(len(new), count, replace=False)]

    return reference, np.r_[rest, new], np.array([window(round(each * ROWS)) for each in WINDOWS])


def fit(vectors):
    return streamdrift.fit(pl.DataFrame({"text": vectors}), embeddings=["text"], rows=ROWS)


def strengths(monitor, vectors):
    return np.array(
        [each.strength for each in monitor.backtest(pl.DataFrame({"text": vectors})).results]
    )


def ours(reference, rows, windows):
    monitor, vectors = fit(reference), rows[windows.ravel()]
    start = time.process_time()
    return {
        "streamdrift": (strengths(monitor, vectors), (time.process_time() - start) / len(windows))
    }


def mmd(reference, rows, windows):
    """Return the unbiased squared MMD under Gaussian kernels, less the reference's own term."""
    median = np.median(2 - 2 * reference[:500] @ reference[500:1_000].T)
    start = time.process_time()
    across, inside = rows @ reference.T - 1, np.array([rows[at] @ rows[at].T - 1 for at in windows])
    shared, found = time.process_time() - start, {}
    for bandwidth in BANDWIDTHS:
        start, scale = time.process_time(), np.float32(2 / (median * bandwidth**2))
        to_reference = np.exp(scale * across).mean(axis=1, dtype=np.float64)
        own = np.array([np.exp(scale * each).sum(dtype=np.float64) - ROWS for each in inside])
        scores = own / ROWS / (ROWS - 1) - 2 * to_reference[windows].mean(axis=1)
        # Windows share rows here. A real stream pays for the reference's kernel once an event.
        pairs = across.size + inside.size
        seconds = (shared + time.process_time() - start) * ROWS * (REFERENCE + ROWS) / pairs
        found[f"MMD, bandwidth {bandwidth:g} × median"] = scores, seconds
    return found


def evidently(reference, rows, windows):
    with TemporaryDirectory() as folder:
        np.savez(job := Path(folder, "job.npz"), reference=reference, rows=rows, windows=windows)
        found = json.loads(environments.run("evidently", "benchmarks.trust_evidently", job))
    return {f"Evidently {name}": (np.array(each), cpu) for name, (each, cpu) in found.items()}


def shares_of(scores):
    """Return the new topic's share in each window that was scored."""
    return WINDOWS[:: len(WINDOWS) // len(scores)]


def calm(scores):
    return scores[shares_of(scores) == 0]


def matched(by_topic):
    """Rescale a method's scores, so that 1% of all its calm windows score over 1."""
    standard = {at: (x - calm(x).mean()) / calm(x).std() for at, x in by_topic.items()}
    limit = np.quantile(np.concatenate([*map(calm, standard.values())]), 1 - FALSE_ALARMS)
    return {topic: scores / limit for topic, scores in standard.items()}


def least_share(scores):
    """Return the share at which 80% of windows score over 1, taking their scores to be normal."""
    groups = (scores[shares_of(scores) == share] for share in (0, *SHARES))
    reached = np.maximum.accumulate([x.mean() - norm.ppf(POWER) * x.std(ddof=1) for x in groups])
    return np.interp(1, reached, [0, *SHARES], right=np.inf)


def share_text(share):
    return f"{share:.1%}" if np.isfinite(share) else f"over {SHARES[-1]:.0%}"


def compare(rng, topics, vectors):
    scored, seconds = defaultdict(dict), defaultdict(list)
    for topic in (names := np.unique(topics).tolist()):
        dealt = deal(rng, vectors[topics != topic], vectors[topics == topic])
        found = ours(*dealt) | mmd(*dealt) | (evidently(*dealt) if topic in FEW_TOPICS else {})
        for name, (scores, cpu) in found.items():
            scored[name][topic] = scores
            seconds[name].append(cpu)
    seconds[DEFAULTS] = seconds["streamdrift"]
    scored = {DEFAULTS: scored["streamdrift"]} | {at: matched(x) for at, x in scored.items()}
    least = {name: {at: least_share(x) for at, x in each.items()} for name, each in scored.items()}

    print(f"\nThe least share of a new topic that is found in 80% of {ROWS}-row windows\n")
    columns = ["Method", "Calm windows flagged", f"Median of {len(names)} topics", *FEW_TOPICS]
    print(f"| {' | '.join(columns)} | CPU an event |\n|---{'|--:' * len(columns)}|")
    for name, shares in least.items():
        flags = np.concatenate([*map(calm, scored[name].values())]) > 1
        median = share_text(np.median([*shares.values()])) if len(shares) == len(names) else ""
        cells = [name, f"{flags.mean():.1%} of {len(flags):,}", median]
        cells += [share_text(shares[topic]) for topic in FEW_TOPICS]
        print(f"| {' | '.join(cells)} | {np.mean(seconds[name]) / ROWS * 1e6:,.0f} µs |")
    own = {name: least.pop(name) for name in (DEFAULTS, "streamdrift")}
    best = {at: min(each.get(at, np.inf) for each in least.values()) for at in names}
    print(f"\nThe median of each topic's best other method is {np.median([*best.values()]):.1%}.")
    for name, shares in own.items():
        lost = [f"{at} ({shares[at]:.1%}, {best[at]:.1%})" for at in names if shares[at] > best[at]]
        print(f"{name} is behind it on: {', '.join(lost) or 'no topic'}.", flush=True)


def in_order(topics, vectors):
    """Keep the posts' own order within each topic, so that threads come and go."""
    position = np.empty(len(topics))
    for topic in np.unique(topics):
        own = topics == topic
        position[own] = np.linspace(0, 1, own.sum())
    before, after = np.split(vectors[position.argsort(kind="stable")], [REFERENCE])
    flagged = strengths(fit(before), after[: len(after) // ROWS * ROWS]) > 1
    print(f"\nIn the posts' own order, {flagged.sum()} of {len(flagged)} later windows drift.")


def from_json(rng, vectors):
    """Time what a worker does with an event: parse it, and add it to a summary."""
    for dimensions in (vectors.shape[1], 4_096):
        rotation = np.linalg.qr(rng.standard_normal((dimensions, vectors.shape[1])))[0]
        turned = rng.permutation(vectors)[:4_000] @ rotation.T.astype(np.float32, order="C")
        monitor = fit(turned)
        events = [
            orjson.dumps({"text": each}, option=orjson.OPT_SERIALIZE_NUMPY) for each in turned
        ]
        decoder, start = Decoder(monitor.settings.input), time.process_time()
        batches = [
            decoder.decode(events[at : at + ROWS]).batch for at in range(0, len(events), ROWS)
        ]
        middle = time.process_time()
        list(map(monitor.reference.summarize, batches))
        parsing, rest = np.diff([start, middle, time.process_time()]) / len(events) * 1e6
        print(
            f"JSON, {dimensions:,} dimensions: {parsing:.0f} µs to decode, {rest:.0f} to summarize."
        )


def main(rng):
    topics, vectors = newsgroups()
    with threadpool_limits(1):
        compare(rng, topics, vectors)
        in_order(topics, vectors)
        from_json(rng, vectors)
