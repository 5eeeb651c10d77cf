import signal
import subprocess

from streamnb import load
from tests.support import topics
from tests.support.commands import spawn, streamnb, succeed


class Site:
    """One topic and one group on the real broker, with the commands that use them."""

    def __init__(self, address, client="kafka-python"):
        self.address, self.topic, self.group = (
            address,
            topics.unique("events"),
            topics.unique("group"),
        )
        self.connection = ["-b", address, "--client", client]
        self.processes = []

    def worker_command(self, *more, group=None):
        quick = ["-X", "session.timeout.ms=2000", "-X", "heartbeat.interval.ms=200"]
        return [
            "worker",
            *self.connection,
            *quick,
            "--topic",
            self.topic,
            "--group",
            group or self.group,
            *more,
        ]

    def create(self, partitions=1, **configs):
        topics.create(self.address, self.topic, partitions, **configs)
        return self

    def send(self, values, **options):
        topics.send(self.address, self.topic, values, **options)
        return self

    def drain(self, *more, group=None):
        return succeed(*self.worker_command("--exit-at-end", *more, group=group))

    def refusal(self, *more, group=None):
        result = streamnb(*self.worker_command("--exit-at-end", *more, group=group))
        assert result.code == 1, result.err
        return result.err.splitlines()[-1]

    def start(self, *more, group=None):
        """Returns once the worker has its partitions."""
        process = spawn(*self.worker_command(*more, group=group), stderr=subprocess.PIPE, text=True)
        self.processes.append(process)
        lines = []
        while not (line := process.stderr.readline()).startswith("partitions"):
            lines.append(line)
            assert line, "".join(lines)
        return process

    def stop(self, process):
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode == 0, errors
        return errors

    def predictions(self, group=None):
        return topics.committed_json(self.address, f"{group or self.group}.predictions")

    def await_predictions(self, count, group=None):
        return topics.wait_for(lambda: len(found := self.predictions(group)) >= count and found)

    def rejects(self):
        return topics.committed_records(self.address, f"{self.group}.rejects")

    def model(self, group=None):
        succeed("export", *self.connection, "--group", group or self.group, "-o", "exported.snb")
        return load("exported.snb")

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
