"""Real Redis Clusters and Sentinel groups on loopback."""

import subprocess
from contextlib import ExitStack

from redis import Redis

from streaming.local.redis_server import RedisServer
from streaming.local.server import free_port
from tests.streaming.scenario import eventually


class Cluster(ExitStack):
    def __init__(self, folder, shards=3):
        super().__init__()
        self.folder, self.servers, self.nodes = folder, [], []
        for shard in range(shards):
            self._start().execute_command(
                "CLUSTER ADDSLOTSRANGE", shard * 16384 // shards, (shard + 1) * 16384 // shards - 1
            )
        self._meet()
        self.url = f"redis+cluster://{self.servers[0].address},{self.servers[1].address}"

    def add_node(self):
        self._start()
        self._meet()
        return len(self.nodes) - 1

    def owner(self, slot):
        ranges = self.nodes[0].execute_command("CLUSTER", "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return [server.port for server in self.servers].index(port)

    def move(self, slot, target, meanwhile=lambda: None):
        """As redis-cli does it. `meanwhile` runs while the slot is split between two nodes."""
        source = self.owner(slot)
        old, new = self.nodes[source], self.nodes[target]
        old_id, new_id = (node.execute_command("CLUSTER", "MYID") for node in (old, new))
        new.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", old_id)
        old.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", new_id)
        while keys := old.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 1):
            old.migrate("127.0.0.1", self.servers[target].port, keys, 0, 5000)
            meanwhile()
        for node in [new, old, *self.nodes]:
            node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", new_id)

    def wait(self):
        def whole(node):
            info = node.execute_command("CLUSTER", "INFO")
            return b"cluster_state:ok" in info and b"cluster_known_nodes:%d\r" % len(self.nodes) in info

        eventually(lambda: all(map(whole, self.nodes)))

    def _start(self):
        self._bus = free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", self._bus, "--enable-debug-command", "yes"]
        server = self.enter_context(RedisServer(self.folder / f"node{len(self.nodes)}", *options))
        server.bus = self._bus
        self.servers.append(server)
        self.nodes.append(Redis("127.0.0.1", server.port, protocol=2))
        self.nodes[-1].execute_command("CLUSTER", "SET-CONFIG-EPOCH", len(self.nodes))
        return self.nodes[-1]

    def _meet(self):
        for node in self.nodes:
            for server in self.servers:
                node.execute_command("CLUSTER", "MEET", "127.0.0.1", server.port, server.bus)
        self.wait()


class Sentinels(ExitStack):
    """A primary, its replica and one Sentinel, all with passwords."""

    def __init__(self, folder):
        super().__init__()
        secured = ["--requirepass", "data-secret", "--masterauth", "data-secret", "--repl-diskless-sync-delay", 0]
        self.primary = self.enter_context(RedisServer(folder / "primary", *secured))
        following = ["--replicaof", "127.0.0.1", self.primary.port]
        self.replica = self.enter_context(RedisServer(folder / "replica", *secured, *following))
        self.primary_client = Redis("127.0.0.1", self.primary.port, password="data-secret")
        self.replica_client = Redis("127.0.0.1", self.replica.port, password="data-secret")
        eventually(lambda: self.replica_client.info()["master_link_status"] == "up")
        configuration = folder / "sentinel.conf"
        configuration.write_text(
            f"requirepass watch-secret\nsentinel monitor main 127.0.0.1 {self.primary.port} 1\n"
            "sentinel auth-pass main data-secret\nsentinel down-after-milliseconds main 3000\n"
            "sentinel failover-timeout main 5000\n"
        )
        sentinel = self.enter_context(RedisServer(folder / "sentinel", configuration, "--sentinel"))
        self.url = f"redis+sentinel://:data-secret@{sentinel.address}/main?sentinel_password=watch-secret"


def certificate(folder):
    """A self-signed certificate for 127.0.0.1: its file, its key's, and one with both."""
    cert, key, both = folder / "cert.pem", folder / "key.pem", folder / "both.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=localhost"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request, *names, "-keyout", key, "-out", cert], check=True, capture_output=True)
    both.write_text(key.read_text() + cert.read_text())
    return cert, key, both
