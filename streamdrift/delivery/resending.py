"""Sending again the alerts that destinations refused, once the cause is mended."""

import logging
from collections.abc import Sequence

from streamdrift.config import Monitor
from streamdrift.delivery.destinations import Destination
from streamdrift.delivery.posting import new_session, post
from streamdrift.delivery.wording import headline
from streamdrift.errors import StreamdriftError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.history import read_alerts
from streamdrift.kafka.undelivered import UndeliveredTopic

log = logging.getLogger("streamdrift.delivery")


async def resend(monitor: Monitor, cluster: Cluster, destinations: Sequence[Destination]) -> None:
    """Offer each destination its undelivered alerts, once and in order."""
    topic = UndeliveredTopic(monitor, cluster)
    undelivered = topic.read()
    published = read_alerts(cluster, monitor) if undelivered else []
    latest = {each.alert.incident: each.alert.id for each in published}
    left = 0
    async with new_session() as session:
        for destination in destinations:
            name = destination.name
            waiting = [each for each in undelivered if each.destination == name]
            log.info("Undelivered alerts for %s: %d, of %s.", name, len(waiting), monitor.name)
            ids = {each.alert.id for each in waiting}
            for each in waiting:
                alert = each.alert
                if latest.get(alert.incident, alert.id) not in ids:
                    # A later alert of the incident is not among the refused. Sending this one would
                    # reopen an incident that has ended, or end one that fires again.
                    log.info("Not sent, since a later alert replaces it: %s", headline(alert))
                    topic.remove(each)
                elif failure := await post(session, destination, destination.message(alert, {})):
                    log.error("%s: %s, for %s", name, failure.reason, headline(alert))
                    left += 1
                else:
                    log.info("Sent to %s: %s", name, headline(alert))
                    topic.remove(each)
    if left:
        raise StreamdriftError(f"Alerts that are still undelivered, on {topic.name}: {left}.")
