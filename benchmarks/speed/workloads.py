"""The data that every contender gets, as files and as a topic."""

import io
import json
from base64 import b64encode
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import yaml

from benchmarks.speed.schemas import avro_schema, message_class
from tests.broker import unique
from tests.commands import streamdrift
from tests.registry import Registry

START = 1_767_225_600_000  # 2026-01-01, in milliseconds.
WINDOW_MS = 60_000
FRAME = b"\0\0\0\0\1"  # What a message starts with if its schema is the registry's first.
CATEGORIES = (3, 8, 20, 50)
CLASSES = [f"class_{k}" for k in range(5)]


@dataclass(frozen=True)
class Workload:
    """Correlated numbers, a category for each four of them, and a score. 330 bytes as JSON."""

    rows: int = 1_000_000
    features: int = 20
    window_rows: int = 10_000
    reference_rows: int = 100_000
    partitions: int = 4
    encoding: str = "json"
    missing: float = 0.0
    segments: bool = False
    drifting: bool = False
    task: str = "binary"
    """Under another task, rows carry its outputs and a label in place of the score."""

    def scaled(self, factor):
        """Return the workload with more or fewer whole windows."""
        windows = max(round(self.rows * factor / self.window_rows), 1)
        return replace(self, rows=windows * self.window_rows)

    @property
    def numeric(self):
        return [f"x{j}" for j in range(self.features - self.features // 5)]

    @property
    def categorical(self):
        return [f"c{j}" for j in range(self.features // 5)]

    def table(self, first, rows, drifting=False):
        """Return the rows from the `first` on. Row 0 starts the analysis period."""
        random = np.random.default_rng([self.features, abs(first), first < 0])
        common = random.standard_normal((len(self.numeric) // 4 + 1, rows))
        columns = {
            "timestamp": START + np.arange(first, first + rows) * WINDOW_MS // self.window_rows
        }
        risk = -1.5
        for j, name in enumerate(self.numeric):
            normal = 0.7 * (common[j // 4] + random.standard_normal(rows))
            normal += 0.5 * (drifting and j < 2)
            risk += normal * (j % 4 == 0 and j < 16) / 2
            columns[name] = (np.exp(normal) if j % 3 == 2 else 50 + 10 * normal).round(5)
        for j, name in enumerate(self.categorical):
            shares = 1 / np.arange(1, CATEGORIES[j % 4] + 1)
            labels = pl.Series([f"group_{k}" for k in range(len(shares))])
            columns[name] = labels.gather(random.choice(len(shares), rows, p=shares / shares.sum()))
        columns |= self._outputs(risk, random)
        table = pl.DataFrame(columns)
        if self.missing:
            table = table.with_columns(
                pl.when(pl.Series(random.random(rows) >= self.missing)).then(name)
                for name in self.numeric + self.categorical
            )
        return table

    @property
    def outputs(self):
        """The monitor's keys for the model."""
        if self.task == "binary":
            return {"score": "score"}
        scores = {"score": {name: name for name in CLASSES}} if self.task == "multiclass" else {}
        return {"task": self.task, "prediction": "prediction", "label": "label", **scores}

    def _outputs(self, risk, random):
        if self.task == "binary":
            return {"score": (1 / (1 + np.exp(-risk))).round(6)}
        if self.task == "regression":
            return {"prediction": risk, "label": risk + random.standard_normal(len(risk))}
        logits = np.linspace(-1, 1, len(CLASSES))[:, None] * (risk + 1.5)
        scores, names = np.exp(logits) / np.exp(logits).sum(axis=0), pl.Series(CLASSES)
        return {
            **dict(zip(CLASSES, scores.round(6), strict=True)),
            "prediction": names.gather(logits.argmax(axis=0)),
            "label": names.gather((logits + random.gumbel(size=logits.shape)).argmax(axis=0)),
        }


class Stage(ExitStack):
    """One workload's files in a folder, and its topic. Each is made when it is first needed."""

    def __init__(self, workload, kafka):
        super().__init__()
        self.workload, self.kafka = workload, kafka
        self.folder = folder = Path(self.enter_context(TemporaryDirectory(prefix="bench-")))
        self._reference = workload.table(-workload.reference_rows, workload.reference_rows)
        self._reference.write_parquet(folder / "reference.parquet")
        self._schema = avro_schema(workload.numeric, workload.categorical)
        self.topics = []
        self.callback(self._delete_topics)

    def job(self, **overrides):
        """Return what any contender is told."""
        workload = self.workload
        return {
            "rows": workload.rows,
            "window_rows": workload.window_rows,
            "window_ms": WINDOW_MS,
            "reference_rows": workload.reference_rows,
            "numeric": workload.numeric,
            "categorical": workload.categorical,
            "encoding": workload.encoding,
            "schema": self._schema,
            "folder": self.folder,
            "reference": self.folder / "reference.parquet",
            "report": self.folder / "report.html",
        } | overrides

    def monitor(self, name="bench", topic=None):
        """Write a monitor file with default settings, and return its path."""
        workload = self.workload
        prefix = "features." if workload.encoding == "nested" else ""
        source = {
            "topic": topic,
            "timestamp": "timestamp",
            "numeric": [prefix + name for name in workload.numeric],
            "categorical": [prefix + name for name in workload.categorical],
            **workload.outputs,
            "segment_by": workload.categorical[1] if workload.segments else None,
        }
        if topic and workload.encoding in ("avro", "protobuf"):
            source["registry"] = {"url": self._registry.url}
        settings = {
            "name": name,
            "reference": "bench.reference",
            "kafka": self.kafka.properties if topic else None,
            "input": source,
            "window": {"every": f"{WINDOW_MS}ms"},
        }
        path = self.folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump(settings))
        return path

    @cached_property
    def fitted(self):
        """Fit streamdrift's reference, and return the monitor file for files."""
        data = self.folder / "shaped.parquet"
        self._shape(self._reference).write_parquet(data)
        streamdrift("fit", self.monitor(), data)
        return self.monitor()

    @cached_property
    def model(self):
        """Fit the reference of the stream processors' kernel, and return their part of the job."""
        workload, reference = self.workload, self._reference
        shares = [
            dict(reference[name].drop_nulls().value_counts(normalize=True).iter_rows())
            for name in workload.categorical
        ]
        table = reference.select(
            *workload.numeric,
            *(
                pl.col(name).replace_strict(share, default=0.0)
                for name, share in zip(workload.categorical, shares, strict=True)
            ),
        ).to_numpy()
        mean, deviation = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        variances, axes = np.linalg.eigh(np.cov(np.nan_to_num((table - mean) / deviation).T))
        kept = axes[:, variances.cumsum() > 0.35 * variances.sum()]
        edges = np.nanquantile(table, np.linspace(0, 1, 65), axis=0).T
        path = self.folder / "model.npz"
        np.savez(path, mean=mean, deviation=deviation, projection=kept @ kept.T, edges=edges)
        return {"model": path, "shares": shares}

    @cached_property
    def parquet(self):
        path = self.folder / "analysis.parquet"
        pl.concat(self._tables()).write_parquet(path)
        return path

    @cached_property
    def csv(self):
        path = self.folder / "analysis.csv"
        pl.scan_parquet(self.parquet).sink_csv(path)
        return path

    @cached_property
    def topic(self):
        """Publish the rows to the partitions in turn, then later ones to close the last window."""
        workload = self.workload
        topic = self.kafka.create_topic(unique("bench"), workload.partitions)
        self.topics.append(topic)
        enough = min(workload.window_rows, 1_000 * workload.partitions)
        closing = workload.table(workload.rows + workload.window_rows, enough)
        for table in (*self._tables(), closing):
            values = self._encode(table)
            for partition in range(workload.partitions):
                self.kafka.produce(topic, values[partition :: workload.partitions], partition)
        return topic

    @cached_property
    def _registry(self):
        schema = json.dumps(self._schema)
        if self.workload.encoding == "protobuf":
            schema = b64encode(message_class(self._schema).DESCRIPTOR.file.serialized_pb).decode()
        registry = self.enter_context(Registry())
        registry.register("bench", {"schemaType": self.workload.encoding.upper(), "schema": schema})
        return registry

    def _delete_topics(self):
        if self.topics:
            admin = self.kafka.admin()
            for deletion in admin.delete_topics(self.topics).values():
                deletion.exception(30)

    def _tables(self):
        workload = self.workload
        step = 10_000_000 // workload.features
        for first in range(0, workload.rows, step):
            yield workload.table(first, min(step, workload.rows - first), workload.drifting)

    def _shape(self, table):
        if self.workload.encoding != "nested":
            return table
        features = self.workload.numeric + self.workload.categorical
        return table.select("timestamp", "score", features=pl.struct(features))

    def _encode(self, table):
        if self.workload.encoding == "avro":
            import fastavro

            schema = fastavro.parse_schema(self._schema)

            def avro(row):
                fastavro.schemaless_writer(payload := io.BytesIO(), schema, row)
                return FRAME + payload.getvalue()

            return list(map(avro, table.iter_rows(named=True)))
        if self.workload.encoding == "protobuf":
            event = message_class(self._schema)
            frame = FRAME + b"\0"  # The first message type of the file.
            return [frame + event(**row).SerializeToString() for row in table.iter_rows(named=True)]
        return self._shape(table).write_ndjson().encode().splitlines()
