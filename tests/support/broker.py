"""A real, one-node Apache Kafka on loopback, run from its Maven artifacts.

`python -m tests.support.broker up|down` is what `make kafka-up` and `make kafka-down` run.
"""

import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

KAFKA_VERSION, LOG4J_VERSION = "4.2.0", "2.25.3"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamnb"
NEEDS = "the real Kafka broker needs Java 17 or later, and Maven"
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>streamnb</groupId><artifactId>broker</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{KAFKA_VERSION}</version></dependency>
<dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
<version>{LOG4J_VERSION}</version></dependency>
</dependencies></project>"""


def is_available():
    return bool(shutil.which("java") and shutil.which("mvn"))


def libraries():
    folder = CACHE / f"kafka-{KAFKA_VERSION}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            Path(draft, "pom.xml").write_text(POM)
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
            subprocess.run(command, cwd=draft, check=True)
            if not folder.exists():  # another process may have won
                Path(draft, "libs").rename(folder)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    def __init__(self, folder, port=None, listeners=(), settings=(), format_options=()):
        """`listeners` maps the name of each further listener to its security protocol."""
        self.folder, self.port = Path(folder), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **dict(listeners)}
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.addresses["PLAINTEXT"] = self.address
        bound = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": self.addresses["CONTROLLER"],
            "controller.listener.names": "CONTROLLER",
            "listeners": bound,
            "advertised.listeners": bound,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **dict(settings),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        self._config = self.folder / "server.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        cluster_id = base64.urlsafe_b64encode(b"\x10" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        storage = ["format", "--standalone", "-t", cluster_id, "-c", self._config, *format_options]
        subprocess.run(java("kafka.tools.StorageTool", *storage), check=True, capture_output=True)

    def start(self):
        log = self.folder / "broker.log"
        with log.open("wb") as output:
            command = java("kafka.Kafka", self._config)
            self.process = subprocess.Popen(
                command,
                stdout=output,
                stderr=output,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        deadline = time.monotonic() + 120
        while b"Kafka Server started" not in log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.process.terminate()
        self.process.wait()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()


def java(main_class, *arguments):
    options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=INFO"]
    return ["java", *options, "-cp", f"{libraries()}/*", main_class, *map(str, arguments)]


def main(action):
    folder, port = CACHE / "broker", 9092
    pid_file = folder / "pid"
    pid = pid_file.read_text() if pid_file.exists() else "0"
    command = subprocess.run(
        ["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True, check=False
    )
    is_running = str(folder) in command.stdout  # the pid may be another program's by now
    if action == "down":
        if is_running:
            os.kill(int(pid), signal.SIGKILL)
            while is_listening(port):
                time.sleep(0.1)
        shutil.rmtree(folder, ignore_errors=True)
        return print("Kafka is stopped, and its topics are deleted.")
    if not is_running:
        if not is_available():
            sys.exit(NEEDS)
        if is_listening(port):
            sys.exit(f"another program is listening on port {port}")
        shutil.rmtree(folder, ignore_errors=True)
        pid_file.write_text(str(Broker(folder, port).start().process.pid))
    return print(f"Kafka {KAFKA_VERSION} is ready on 127.0.0.1:{port}.")


if __name__ == "__main__":
    main(sys.argv[1])
