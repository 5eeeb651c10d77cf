"""TLS, SASL and ACLs, on a real broker that demands them."""

import re
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.support import topics
from tests.support.broker import Broker
from tests.support.commands import streamnb, succeed
from tests.support.streams import events

SECRET = "correct-horse"
USERS = ("admin", "least", *(f"lacks{index}" for index in range(9)))
LOGIN = "org.apache.kafka.common.security.{} required {};"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("keys"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    for name, identity in (("broker", "127.0.0.1"), ("client", "client.test")):
        certificate = authority.issue_cert(identity)
        key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        encryption = (
            serialization.BestAvailableEncryption(SECRET.encode())
            if name == "client"
            else serialization.NoEncryption()
        )
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
        )
        (folder / f"{name}.pem").write_bytes(pem + certificate.cert_chain_pems[0].bytes())
    return folder


@pytest.fixture(scope="module")
def broker(needs_kafka, keys, tmp_path_factory):
    passwords = " ".join(f'user_{user}="{SECRET}"' for user in USERS)
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*$/admin/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": LOGIN.format(
            "plain.PlainLoginModule", passwords
        ),
        **{
            f"listener.name.sasl.scram-sha-{bits}.sasl.jaas.config": LOGIN.format(
                "scram.ScramLoginModule", ""
            )
            for bits in (256, 512)
        },
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
    }
    scram = [f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={SECRET}]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    with Broker(tmp_path_factory.mktemp("secured"), None, listeners, settings, scram) as running:
        yield running


@pytest.fixture
def secure(site, broker, keys, client):
    def connect(listener, mechanism="PLAIN", user="admin", **changes):
        settings = {
            "security.protocol": "SASL_SSL" if listener == "SASL" else "SSL",
            "ssl.ca.location": keys / "ca.pem",
        }
        if listener == "SASL":
            settings |= {
                "sasl.mechanism": mechanism,
                "sasl.username": user,
                "sasl.password": SECRET,
            }
        if listener == "MUTUAL":
            settings |= dict.fromkeys(
                ("ssl.certificate.location", "ssl.key.location"), keys / "client.pem"
            ) | {"ssl.key.password": SECRET}
        settings |= {name.replace("_", "."): value for name, value in changes.items()}
        Path("client.properties").write_text(
            "".join(f"{k}={v}\n" for k, v in settings.items() if v)
        )
        site.connection = [
            "-b",
            broker.addresses[listener],
            "--client",
            client,
            "-F",
            "client.properties",
        ]

    site.create().send([*events(20), b"junk"])
    return connect


@pytest.mark.parametrize(
    "way", ["TLS", "MUTUAL", "SASL PLAIN", "SASL SCRAM-SHA-256", "SASL SCRAM-SHA-512"]
)
def test_works_and_leaks_no_secret(site, secure, way):
    secure(*way.split())
    errors = site.drain("--log-format", "json").err
    assert site.model().n_learnt == 20
    written = [
        topics.committed_records(site.address, f"{site.group}.{name}")
        for name in ("model-log", "rejects")
    ]
    assert SECRET not in errors + repr(written)


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("SASL PLAIN", {"sasl_password": f"{SECRET}-not"}, "authentication failed"),
        ("SASL SCRAM-SHA-512", {"sasl_password": f"{SECRET}-not"}, "authentication failed"),
        ("TLS", {"ssl_ca_location": None}, "certificate verify failed"),
        ("MUTUAL", {"ssl_certificate_location": None, "ssl_key_location": None}, "certificate"),
    ],
)
def test_a_failed_handshake_is_one_line_with_its_cause(site, secure, way, changes, cause):
    secure(*way.split(), **changes)
    code, _, errors = streamnb(*site.worker_command())
    assert (code, errors.count("\n")) == (1, 1)
    assert cause in errors.lower()
    assert SECRET not in errors


def test_the_brokers_name_is_verified(site, secure):
    secure("TLS")
    site.connection[1] = site.connection[1].replace("127.0.0.1", "localhost")
    assert "certificate verify failed" in site.refusal()


def documented_acls(site):
    """The table of least permissions in the manual."""
    manual = (Path(__file__).parents[2] / "docs/operating.md").read_text()
    rows = re.findall(
        r"^\| (Topic|Group|TransactionalId) \| `(\w+)([.-]?)`[^|]*\| ([\w, ]+?) +\|",
        manual,
        re.MULTILINE,
    )
    kinds = {
        "Topic": ResourceType.TOPIC,
        "Group": ResourceType.GROUP,
        "TransactionalId": ResourceType.TRANSACTIONAL_ID,
    }
    return [
        (
            ACLOperation[re.sub("(?<=[a-z])(?=[A-Z])", "_", operation).upper()],
            ResourcePattern(
                kinds[kind],
                {"TOPIC": site.topic, "GROUP": site.group}[name] + prefix,
                ACLResourcePatternType["PREFIXED" if prefix else "LITERAL"],
            ),
        )
        for kind, name, prefix, operations in rows
        for operation in operations.split(", ")
    ]


def grant(site, user, permissions):
    with topics.admin(site.address) as admin:
        admin.create_acls(
            [
                ACL(f"User:{user}", "*", operation, ACLPermissionType.ALLOW, pattern)
                for operation, pattern in permissions
            ]
        )


def test_the_documented_acls_are_enough(site, secure):
    grant(site, "least", documented_acls(site))
    secure("SASL", user="least")
    site.drain()
    site.send(events(5)).drain()
    assert (site.model().n_learnt, len(site.rejects())) == (25, 1)
    succeed("record", *site.connection, "--topic", site.topic, "-o", "log.jsonl")


def test_late_labels_need_only_read_on_their_topic_besides(site, secure):
    labels = topics.create(site.address, topics.unique("labels"), 2)
    pattern = ResourcePattern(ResourceType.TOPIC, labels, ACLResourcePatternType.LITERAL)
    grant(site, "least", [*documented_acls(site), (ACLOperation.READ, pattern)])
    secure("SASL", user="least")
    topics.send(site.address, labels, [{"id": "e0", "label": "corrected"}])
    site.drain("--labels-topic", labels)
    assert site.model().class_counts["corrected"] == 1


@pytest.mark.parametrize("index", range(8))
def test_each_documented_acl_is_needed_and_its_lack_is_one_line(site, secure, index):
    permissions = documented_acls(site)
    assert len(permissions) == 8
    grant(site, f"lacks{index}", permissions[:index] + permissions[index + 1 :])
    secure("SASL", user=f"lacks{index}")
    result = streamnb(*site.worker_command("--exit-at-end"))
    if result.code == 0:  # trimming starts with the second checkpoint after the first
        result = streamnb(*site.send(events(5)).worker_command("--exit-at-end"))
        result = (
            streamnb(*site.send(events(5)).worker_command("--exit-at-end"))
            if result.code == 0
            else result
        )
    assert result.code == 1
    assert re.search("(?i)authoriz", result.err.splitlines()[-1])
