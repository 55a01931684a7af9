"""A folder of monitors, each with a topic of its own and all with one reference."""

import json

from confluent_kafka.admin import NewTopic

from streamdrift.config import load_monitor
from tests.broker import unique
from tests.waiting import eventually


def copies(template, count, partitions=1):
    """Write copies of a `Fleet`'s monitor into a new folder. Return it, and a `Fleet` for each."""
    folder = template.folder / unique("monitors")
    folder.mkdir()
    fleets = [_copy(template, folder, f"{template.name}-{at:03}") for at in range(count)]
    admin = template.kafka.admin()
    for made in admin.create_topics([NewTopic(each.topic, partitions) for each in fleets]).values():
        made.result(120)
    eventually(lambda: fleets[-1].topic in admin.list_topics(timeout=30).topics)
    return folder, fleets


def edit(fleet, **blocks):
    """Change a monitor's file. A block is merged into the one that is there."""
    settings = json.loads(fleet.file.read_text())
    for key, block in blocks.items():
        settings[key] = settings.get(key, {}) | block if isinstance(block, dict) else block
    draft = fleet.file.with_suffix(".draft")  # A worker may be reading the file.
    draft.write_text(json.dumps(settings))
    draft.replace(fleet.file)


def _copy(template, folder, name):
    fleet = object.__new__(type(template))
    vars(fleet).update(
        vars(template), name=name, topic=f"{name}.input", file=folder / f"{name}.yaml"
    )
    fleet.file.write_text(template.file.read_text())
    reference = str(template.monitor.reference_path)
    edit(fleet, name=name, reference=reference, input={"topic": fleet.topic})
    fleet.monitor = load_monitor(fleet.file)
    return fleet
