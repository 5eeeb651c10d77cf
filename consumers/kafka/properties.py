"""Kafka client settings, in librdkafka's names. No message quotes a value: it may be secret."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import UsageError, nearest

# Each with the values that streamnb itself uses, and what any other would do.
_FIXED = {
    "enable.auto.commit": (
        ["false"],
        "offsets must commit in the same transaction as the predictions",
    ),
    "isolation.level": (["read_committed"], "aborted records would be learnt"),
    "enable.idempotence": (["true"], "retries would write twice"),
    "acks": (["all", "-1"], "committed predictions could be lost"),
    "request.required.acks": (["all", "-1"], "committed predictions could be lost"),
    "auto.offset.reset": (
        ["error", "none"],
        "a reset would skip or repeat records; see --start and --skip-gaps",
    ),
    "transactional.id": ([], "it must follow the partitions, so that an old owner is fenced"),
    "transaction.timeout.ms": (
        [],
        "it follows the batch, so that a dead worker holds up no one for long",
    ),
    "group.id": ([], "--group names both the group and its model log"),
    "group.protocol": (["classic"], "events and their labels must be assigned together"),
    "partition.assignment.strategy": (
        ["range"],
        "events and their labels must be assigned together",
    ),
    "partitioner": (["murmur2_random"], "events and their labels must land in the same partition"),
    "enable.partition.eof": (["true"], "positions would stop short of transaction markers"),
}
_ALIASES = {
    "auto.commit.enable": "enable.auto.commit",
    "sasl.mechanisms": "sasl.mechanism",
    "compression.codec": "compression.type",
    "ssl.truststore.location": "ssl.ca.location",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
}
_WHOLE_NUMBERS = (
    *("session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms", "request.timeout.ms"),
    *("metadata.max.age.ms", "connections.max.idle.ms", "reconnect.backoff.ms", "retry.backoff.ms"),
    *("reconnect.backoff.max.ms", "linger.ms", "batch.size", "fetch.min.bytes", "fetch.max.bytes"),
    *("max.partition.fetch.bytes", "fetch.wait.max.ms"),
)
_TEXTS = (
    *("client.id", "client.rack", "client.dns.lookup", "group.instance.id", "compression.type"),
    *("security.protocol", "sasl.mechanism", "sasl.username", "sasl.password"),
)
_TLS = (
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.key.password"),
    *("ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification"),
)
_KAFKA_PYTHON_NAMES = {
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "fetch.wait.max.ms": "fetch_max_wait_ms",
}
_JAAS_OPTION = re.compile(
    r"""(username|password)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))"""
)


def read_properties(path: str) -> dict[str, str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8") from None
    properties = {}
    for line in re.sub(r"\\\n\s*", "", text).splitlines():
        if line.strip() and line.lstrip()[0] not in "#!":
            if not (pair := re.fullmatch(r"\s*([\w.-]+)\s*[=:]\s*(.*?)\s*", line)):
                number = text.count("\n", 0, text.find(line[:20])) + 1
                raise UsageError(f"{path}, line {number}: expected key=value")
            properties[pair[1]] = pair[2]
    return properties


class Properties:
    def __init__(self, given: Mapping[str, str]) -> None:
        # librdkafka takes a topic's settings with a prefix too.
        plain = {
            re.sub(r"^topic\.(?!metadata|blacklist)", "", key): value
            for key, value in given.items()
        }
        values = {_ALIASES.get(key, key): str(value) for key, value in plain.items()}
        for key in values.keys() & _FIXED.keys():
            allowed, reason = _FIXED[key]
            if values.pop(key).lower() not in allowed:
                raise UsageError(f"the client setting {key} would break exactly-once: {reason}")
        for option in _JAAS_OPTION.finditer(values.pop("sasl.jaas.config", "")):
            quoted = option[2] and re.sub(r"\\(.)", r"\1", option[2])
            values.setdefault(f"sasl.{option[1]}", quoted or option[3] or option[4] or "")
        is_pem = values.pop("ssl.truststore.type", "PEM").upper() == "PEM"
        if not is_pem or values.keys() & {"ssl.truststore.password", "ssl.keystore.location"}:
            raise UsageError(
                "Java key stores can't be read: export them as PEM files, for ssl.ca.location, "
                "ssl.certificate.location and ssl.key.location"
            )
        if values.get("ssl.endpoint.identification.algorithm") == "":  # Java's word for none
            values["ssl.endpoint.identification.algorithm"] = "none"
        for key in values.keys() & {"security.protocol", "sasl.mechanism"}:
            values[key] = values[key].upper()
        protocol = values.get("security.protocol", "PLAINTEXT")
        if protocol not in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"):
            raise UsageError("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
        if "SSL" not in protocol and "ssl.ca.location" in values:
            raise UsageError(
                "ssl.ca.location has no effect unless security.protocol is SSL or SASL_SSL"
            )
        if "SASL" in protocol and "sasl.mechanism" not in values:
            raise UsageError("SASL needs sasl.mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
        self._values = values

    def for_librdkafka(self) -> dict[str, Any]:
        return dict(self._values)

    def for_kafka_python(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for key, value in self._values.items():
            if key in _WHOLE_NUMBERS and not value.isdigit():
                raise UsageError(f"the client setting {key} must be a whole number")
            if key in (*_WHOLE_NUMBERS, *_TEXTS):
                name = _KAFKA_PYTHON_NAMES.get(key, key.replace(".", "_"))
                settings[name] = int(value) if key in _WHOLE_NUMBERS else value
            elif key not in _TLS:
                hint = nearest(key, (*_WHOLE_NUMBERS, *_TEXTS, *_TLS))
                raise UsageError(f"kafka-python has no setting {key}{hint}")
        if settings.get("compression_type") == "none":
            del settings["compression_type"]
        if "SSL" in settings.get("security_protocol", ""):
            settings["ssl_context"] = self._tls()
        return settings

    def _tls(self) -> ssl.SSLContext:
        ca, certificate, key, password, identification, verification = map(self._values.get, _TLS)
        setting = "ssl.ca.location"
        try:
            context = ssl.create_default_context(cafile=ca)
            setting = "ssl.certificate.location or its key"
            if certificate:
                context.load_cert_chain(certificate, key, password or "")
        except OSError as error:
            raise UsageError(f"can't read {setting}: {error.strerror}") from None
        if identification == "none" or verification == "false":
            context.check_hostname = False
        if verification == "false":
            context.verify_mode = ssl.CERT_NONE
        return context
