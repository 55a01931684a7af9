"""On a broker that demands TLS, credentials and ACLs, with docs/guides/security.md's grants."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle

import pytest
import trustme
from confluent_kafka.admin import NewTopic

from streamdrift.errors import ConfigError
from streamdrift.kafka.clients import Cluster
from streamdrift.kafka.topics import topic_settings
from tests.broker import unique
from tests.commands import streamdrift
from tests.delivery.endpoints import Endpoint
from tests.demo.loans import loans_monitor, rising_incomes, running_worker
from tests.kafka.monitors import alert_of, publish
from tests.kafka.secured import PASSWORD, SecuredBroker
from tests.waiting import eventually

WORKER_NEEDS = {
    "results": "write",
    "rejected": "write",
    "alerts": "read write",
    "partials": "read write",
    "checkpoints": "read write",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secured")


@pytest.fixture(scope="module")
def broker(java, folder):
    with SecuredBroker(folder) as broker:
        yield broker


@pytest.fixture
def token_endpoint():
    """An OAuth server that trades one client's secret for an unsigned token."""

    def encoded(part):
        return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            given = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
            claims = {"sub": "oauth", "iat": int(time.time()), "exp": int(time.time()) + 3600}
            token = f"{encoded({'alg': 'none'})}.{encoded(claims)}."
            self.send_response(200 if given == f"oauth:{PASSWORD}" else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def prepare(broker, monitor, user, without=None):
    """Make a monitor's topics, as an administrator would, and grant its worker the least."""
    topics = [NewTopic(monitor.input.topic, 2)]
    grants = {
        "input": ("read", "TOPIC", monitor.input.topic),
        "group": ("read", "GROUP", f"{monitor.name}.drift", "PREFIXED"),
    }
    for role in monitor.topic_roles:
        topics.append(NewTopic(monitor.topic(role), 1, config=topic_settings(monitor, role)))
        grants[role] = (WORKER_NEEDS[role], "TOPIC", monitor.topic(role))
    for created in broker.admin().create_topics(topics).values():
        created.result(30)
    for name, grant in grants.items():
        broker.allow(user, *(("describe", *grant[1:]) if name == without else grant))


def feed(broker, monitor):
    events = rising_incomes().write_ndjson().encode().splitlines()
    for partition in (0, 1):
        broker.produce(monitor.input.topic, [b"junk", *events[partition::2]], partition)


def test_a_worker_needs_only_the_documented_rights_under_each_way_of_logging_in(
    broker, folder, token_endpoint
):
    logins = {
        "plain": broker.with_password("PLAIN", "plain"),
        "scram256": broker.scram("scram256", "SCRAM-SHA-256"),
        "scram512": broker.scram("scram512") | {"debug": "security,conf"},
        "mtls": broker.mtls("mtls"),
        "oauth": broker.over("SASL")
        | {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": token_endpoint,
            "sasl.oauthbearer.client.id": "oauth",
            "sasl.oauthbearer.client.secret": PASSWORD,
        },
    }
    monitors = [loans_monitor(folder, login) for login in logins.values()]
    for user, (monitor, _) in zip(logins, monitors, strict=True):
        prepare(broker, monitor, user)
        feed(broker, monitor)
    log, files = folder / "worker.log", [file for _, file in monitors]
    with running_worker(log, *files, "--http", "off", "--log-level", "debug") as worker:
        for monitor, _ in monitors:
            eventually(lambda m=monitor: worker.check() and broker.read(m.topic("alerts")))
    topics = map(monitors[0][0].topic, monitors[0][0].topic_roles)
    published = [message.value() for topic in topics for message in broker.read(topic)]
    assert published.count(b"junk") == 2
    assert not any(PASSWORD.encode() in (value or b"") for value in published)
    assert PASSWORD not in log.read_text()
    assert "authorization failed" not in log.read_text()


def test_the_other_commands_need_only_the_documented_rights(broker, folder):
    name, logins = unique("loans"), cycle([broker.scram, broker.mtls])

    def run_as(user, command, *options, status=0):
        _, file = loans_monitor(folder, next(logins)(f"{name}-{user}"), name)
        return streamdrift(command, file, *options, status=status)

    monitor, _ = loans_monitor(folder, broker.properties, name)
    broker.create_topic(monitor.input.topic, partitions=2)
    publish(broker, monitor, alert_of(monitor, 1))
    broker.allow(f"{name}-sender", "write", "TOPIC", monitor.input.topic)
    broker.allow(f"{name}-analyst", "read", "TOPIC", monitor.input.topic)
    for user in ("watcher", "forwarder"):
        broker.allow(f"{name}-{user}", "read", "TOPIC", monitor.topic("alerts"))
    broker.allow(f"{name}-forwarder", "read", "GROUP", f"{name}.drift.forward", "PREFIXED")
    rising_incomes().write_parquet(folder / "rising.parquet")

    run_as("sender", "send", folder / "rising.parquet")
    results = map(json.loads, run_as("analyst", "replay", "--json").stdout.splitlines())
    assert [result["status"] for result in results] == ["ok"] * 3 + ["drift"] * 4
    assert "Incident 1 is firing." in run_as("watcher", "alerts", "--no-follow").stdout
    with Endpoint() as endpoint:
        run_as("forwarder", "alerts", "--no-follow", "--webhook", endpoint.url)
    assert endpoint.ids == ["1-firing"]

    broker.create_topic(monitor.topic("checkpoints"))
    broker.allow(f"{name}-watcher", "read", "TOPIC", monitor.topic("checkpoints"))
    broker.allow(f"{name}-watcher", "describe", "GROUP", f"{name}.drift.evaluate")
    done = run_as("watcher", "status", status=4)
    assert "No worker is running it" in done.stdout and not done.stderr


def test_a_wrong_password_ends_the_worker_in_one_message_that_does_not_hold_it(broker, folder):
    wrong = "tr0ub4dor"
    _, file = loans_monitor(folder, broker.scram("forgetful") | {"sasl.password": wrong})
    done = streamdrift("run", file, "--http", "off", status=2, timeout=15)
    (message,) = done.stderr.splitlines()
    assert "invalid credentials" in message
    assert wrong not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("without", "named"), [("input", ".features"), ("group", "group"), ("results", ".results")]
)
def test_a_missing_right_ends_the_worker_and_is_named(broker, folder, without, named):
    monitor, file = loans_monitor(folder, broker.scram(f"without-{without}"))
    prepare(broker, monitor, f"without-{without}", without)
    feed(broker, monitor)
    last = streamdrift("run", file, "--http", "off", status=2, timeout=40).stderr.splitlines()[-1]
    assert named in last
    assert "ACL" in last


def test_a_topic_that_may_not_be_created_is_described_for_whoever_may(broker, folder):
    monitor, file = loans_monitor(folder, broker.scram("modest"))
    broker.create_topic(monitor.input.topic)
    broker.allow("modest", "read write", "TOPIC", monitor.name, "PREFIXED")
    done = streamdrift("run", file, "--http", "off", status=2)
    assert "Have it created (partitions=1, cleanup.policy=delete), or grant Create" in done.stderr


@pytest.mark.parametrize(
    ("login", "message"),
    [
        (lambda b: b.with_password("PLAIN", "nobody"), "Invalid username or password"),
        (lambda b: b.over("TLS") | {"ssl.ca.location": "probe"}, "certificate verify failed"),
        (lambda b: b.over("MTLS"), "for mTLS, ssl.certificate.location"),
        (lambda b: b.mtls("stranger", trustme.CA()), "for mTLS, ssl.certificate.location"),
        (lambda b: {"bootstrap.servers": b.addresses["TLS"]}, r"protocol \(now PLAINTEXT\)"),
        (lambda b: {"bootstrap.servers": b.addresses["ASTRAY"]}, "advertised.listeners"),
    ],
)
def test_a_connection_that_cannot_work_says_why(broker, login, message):
    with pytest.raises(ConfigError, match=message):
        Cluster(login(broker)).partitions("topic")
