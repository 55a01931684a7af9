import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamdrift.cli.options import labels_option
from streamdrift.cli.terminal import say
from streamdrift.errors import ConfigError, InputError
from streamdrift.schema import KEYS
from streamdrift.wording import listing
from streamdrift.writing import check_output, drafted, refusal, write_file

if TYPE_CHECKING:
    from streamdrift.files.proposal import Proposal
    from streamdrift.files.proposal.sampling import SampledColumns

_LOCAL_BROKER = "${KAFKA_BOOTSTRAP:-localhost:9092}"
_GENERIC_NAME = re.compile(r"(ref|reference|train|training|data|sample|baseline)?")
_SHOWN_FIELDS = 10


def _pairs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command("init")
@click.argument("data", nargs=-1, type=click.Path(path_type=Path))
@click.option("--topic", help="The topic to monitor. Without DATA, its newest events are sampled.")
@click.option(
    "--bootstrap-servers",
    "--bootstrap",
    "-b",
    "servers",
    metavar="HOST:PORT",
    help="The Kafka cluster.  [default: $KAFKA_BOOTSTRAP, or localhost:9092]",
)
@click.option(
    "-X",
    "properties",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_pairs,
    help="A Kafka client property. A secret is written as a variable, not as its value.",
)
@click.option("--registry", metavar="URL", help="The Schema Registry, for Avro or Protobuf.")
@click.option(
    "--set",
    "known",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_pairs,
    help="Fix a key of `input` instead of having it guessed: label=churned, where.model=churn.",
)
@labels_option("A sample of labels that come later. Without it, --labels-topic is sampled.")
@click.option("--labels-topic", metavar="TOPIC", help="The topic on which they come.")
@click.option("--name", help="The monitor's name.  [default: after the topic or the file]")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, dir_okay=False),
    default="monitor.yaml",
    show_default=True,
    help="The file to write.",
)
@click.option("--topology", is_flag=True, help="Also write topology.py, a Faust app to edit.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def command(
    data: tuple[Path, ...],
    topic: str | None,
    servers: str | None,
    properties: dict[str, str],
    registry: str | None,
    known: dict[str, str],
    labels: tuple[Path, ...],
    labels_topic: str | None,
    name: str | None,
    output: Path,
    topology: bool,
    force: bool,
) -> None:
    """Write a monitor file from a look at your data.

    Proposes the features, the timestamp, the model's outputs and a window from DATA (CSV, Parquet
    or JSON Lines), or from a sample of --topic.
    """
    if not data and not topic:
        raise click.UsageError("Give a data file, or --topic to sample a topic.")
    app = output.with_name("topology.py")
    _check_outputs([output, app] if topology else [output], (*data, *labels), force)

    from streamdrift.cli.templates import monitor_text, topology_text
    from streamdrift.config.loading import parse_monitor
    from streamdrift.config.variables import escape_block

    name = name or _name_after(topic, data)
    topic = topic or f"{name}.features"
    kafka = {"bootstrap.servers": servers or _LOCAL_BROKER} | properties
    input = _input_keys(known, registry)
    late = {
        key.removeprefix("labels."): input.pop(key) for key in known if key.startswith("labels.")
    }
    labels_topic = labels_topic or late.get("topic")
    if late and not (labels or labels_topic):
        raise click.UsageError("Keys of `labels` need --labels FILE or --labels-topic TOPIC.")
    if labels or labels_topic:
        from streamdrift.files.proposal.labels import propose_join

        rows = _sample(data, topic, kafka, input)
        outcomes = _sample(
            labels, labels_topic or "", kafka, {"registry": input.get("registry", {})}
        )
        input["id"], late = propose_join(rows, outcomes, input, late)
        late = {"topic": labels_topic or f"{name}.labels"} | late
    proposal = _propose(data, topic, kafka, input)
    if late:
        parse_monitor(
            {
                "name": name,
                "input": escape_block(proposal.input),
                "labels": escape_block(late),
                "window": {"rows": 1},
            },
            "The proposal",
        )
    parse_monitor(
        {"name": name, "input": {"topic": topic, "numeric": ["x"]}, "window": {"rows": 1}}
    )
    text, variables = monitor_text(name, topic, kafka, proposal, late)
    with drafted(output, text.encode()):
        if topology:
            write_file(app, topology_text(output.name).encode())

    counts = (f"{len(proposal.input.get(kind, ()))} {kind}" for kind in ("numeric", "categorical"))
    size = proposal.window.get("every") or f"{proposal.window['rows']:,} rows"
    features = f"{' and '.join(counts)} features"
    if embeddings := proposal.input.get("embeddings"):
        features += f", and the embedding{'s' * (len(embeddings) > 1)} {listing(embeddings)}"
    say(f"Wrote {output}: {features}, in windows of {size}.")
    for role in ("timestamp", "task", "score", "prediction", "label", "positive", "id"):
        if paths := proposal.input.get(role):
            role = "positive class" if role == "positive" else role
            paths = listing(list(paths.values())) if isinstance(paths, dict) else paths
            say(f"The {role} is {' with '.join(paths) if isinstance(paths, list) else paths}.")
    if late:
        say(f"Late labels are in {late['label']}, and are joined by {input['id']}.")
    for field, reason in list(proposal.left_out.items())[:_SHOWN_FIELDS]:
        say(f"Left out {field}: {reason}.")
    if len(proposal.left_out) > _SHOWN_FIELDS:
        say(f"Left out {len(proposal.left_out) - _SHOWN_FIELDS} more, which the file lists.")
    for variable in variables:
        say(f"Set {variable} in the environment: the file reads a secret from it.")
    if topology:
        say(f"Wrote {app}. Once fitted, start it from its folder: faust -A topology worker")
    given = [*data, *(word for path in labels for word in ("--labels", path))]
    say(f"Next: {shlex.join(map(str, ['streamdrift', 'fit', output, *given]))}")


def _check_outputs(paths: list[Path], data: tuple[Path, ...], force: bool) -> None:
    from streamdrift.files.sources import list_files
    from streamdrift.reference.replacing import is_reference

    if len(set(paths)) < len(paths):
        raise ConfigError(f"--topology writes {paths[0]}. Give -o another name.")
    inputs = list_files(data)
    for path in paths:
        check_output(path, inputs)
        if is_reference(path):
            raise refusal(path, "it is a reference")
        if path.exists() and not force:
            raise ConfigError(
                f"{path} exists. Pass --force to replace it, or -o to write elsewhere."
            )


def _input_keys(known: dict[str, str], registry: str | None) -> dict[str, Any]:
    keys: dict[str, Any] = {"registry": {"url": registry}} if registry else {}
    for key, value in known.items():
        key = key.removeprefix("input.")
        if key.startswith("registry."):
            keys.setdefault("registry", {})[key.removeprefix("registry.")] = value
        elif key.startswith("where."):
            keys.setdefault("where", {})[key.removeprefix("where.")] = value.split(",")
        elif key == "where":
            raise click.BadParameter("write where.FIELD=VALUE.", param_hint="--set")
        elif key.startswith("score."):
            keys.setdefault("score", {})[key.removeprefix("score.")] = value
        else:
            is_list = key in (*KEYS.values(), "classes") or (key == "timestamp" and "," in value)
            keys[key] = value.split(",") if is_list else value or None
    return keys


def _propose(
    data: tuple[Path, ...], topic: str, kafka: dict[str, str], known: dict[str, Any]
) -> "Proposal":
    from streamdrift.files.proposal import propose, propose_for_events

    try:
        if data:
            return propose(data, known)
        from streamdrift.kafka.clients import Cluster

        records = _newest_records(topic, kafka, known)
        return propose_for_events(
            records, known, ordered=len(Cluster(kafka).partitions(topic)) == 1
        )
    except InputError as error:
        if setting := re.search(r"[Ss]et input\.(\w+)", str(error)):
            option = "--registry URL" if setting[1] == "registry" else f"--set {setting[1]}=VALUE"
            raise InputError(f"{error} Here, pass {option}.") from None
        raise


def _sample(
    data: tuple[Path, ...], topic: str, kafka: dict[str, str], known: dict[str, Any]
) -> "SampledColumns":
    from streamdrift.files.proposal.sampling import sample_data, sample_events

    if data:
        return sample_data(data, known, [])
    return sample_events([value for value, _ in _newest_records(topic, kafka, known)], known)


def _newest_records(
    topic: str, kafka: dict[str, str], known: dict[str, Any]
) -> list[tuple[bytes | None, int]]:
    from streamdrift.files.proposal import SAMPLE_ROWS
    from streamdrift.kafka.reading import sample_topic

    records = sample_topic(kafka, topic, SAMPLE_ROWS, schema_ids=bool(known.get("registry")))
    if not records:
        raise InputError(f"The topic {topic} is empty. Send it events, or give a data file.")
    return records


def _name_after(topic: str | None, data: tuple[Path, ...]) -> str:
    if topic:
        candidates = [topic.removesuffix(".features")]
    else:
        path = data[0].resolve()
        candidates = [path.name.split(".")[0], path.parent.name]
    names = (re.sub(r"[^A-Za-z0-9._-]+", "-", each).strip("._-")[:100] for each in candidates)
    return next((name for name in names if not _GENERIC_NAME.fullmatch(name.lower())), "monitor")
