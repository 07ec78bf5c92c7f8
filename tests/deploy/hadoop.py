"""HDFS and YARN on loopback: Hadoop's own four daemons, run from its Maven artifacts."""

import subprocess
from contextlib import ExitStack
from xml.sax.saxutils import escape

import requests

from interests.runtime import maven
from interests.runtime.cache import cached
from interests.spark.installation import installed_spark
from streaming.local.server import HOST, free_port, listening
from streaming.local.tether import Tethered
from tests.streaming.scenario import eventually

HDFS, YARN = "org.apache.hadoop.hdfs.server", "org.apache.hadoop.yarn.server"
PORTS = ("namenode", "status", "manager", "scheduler", "tracker", "page", "node")
QUEUE = "yarn.scheduler.capacity.root"


def class_path():
    """Spark has Hadoop's client jars, and the servers are in one more of the same version."""
    jars = installed_spark().home / "jars"
    [api] = jars.glob("hadoop-client-api-*.jar")
    version = api.stem.rpartition("-")[2]
    servers = [maven.Artifact("org.apache.hadoop", "hadoop-client-minicluster", version)]
    servers += [
        maven.Artifact("org.bouncycastle", f"{name}-jdk18on", "1.82") for name in ("bcprov", "bcpkix", "bcutil")
    ]
    folder = cached(f"hadoop-servers-{version}", lambda folder: maven.download("Hadoop", servers, folder))
    return f"{folder}/*:{jars}/*"


class Hadoop(ExitStack):
    """`environment` is that of the node, its containers and its clients."""

    def __init__(self, folder, environment):
        super().__init__()
        self.folder, self.conf, self.environment = (
            folder,
            folder / "conf",
            environment | {"HADOOP_CONF_DIR": str(folder / "conf")},
        )
        self.ports = {name: free_port() for name in PORTS}
        self.conf.mkdir(parents=True)
        for name, properties in self._settings().items():
            rows = (
                f"<property><name>{k}</name><value>{escape(str(v))}</value></property>" for k, v in properties.items()
            )
            (self.conf / f"{name}.xml").write_text(f"<configuration>{''.join(rows)}</configuration>")

    def start(self):
        quick = [
            "-Xmx512m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
        ]
        java = [f"{self.environment['JAVA_HOME']}/bin/java", *quick, "-cp", f"{self.conf}:{class_path()}"]
        subprocess.run([*java, f"{HDFS}.namenode.NameNode", "-format"], check=True, capture_output=True)
        daemons = {
            f"{HDFS}.namenode.NameNode": "namenode",
            f"{YARN}.resourcemanager.ResourceManager": "tracker",
            f"{HDFS}.datanode.DataNode": "namenode",
            f"{YARN}.nodemanager.NodeManager": "node",
        }
        for main, port in daemons.items():
            daemon = Tethered([*java, main], self.folder / f"{main.rpartition('.')[2]}.log", self.environment)
            self.callback(daemon.stop, 3)
            eventually(lambda daemon=daemon, port=port: listening(self.ports[port]) or not daemon.running)
            assert daemon.running, daemon.last_words(40)
        beans = f"http://{HOST}:{self.ports['status']}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        eventually(lambda: requests.get(beans, timeout=30).json()["beans"][0]["NumLiveDataNodes"])
        return self

    def container_logs(self):
        return "\n".join(log.read_text(errors="replace")[-1500:] for log in sorted(self.folder.glob("logs/*/*/std*")))

    def _settings(self):
        at = {name: f"{HOST}:{port}" for name, port in self.ports.items()}
        anywhere = f"{HOST}:0"
        return {
            "core-site": {"fs.defaultFS": f"hdfs://{at['namenode']}", "hadoop.tmp.dir": self.folder / "data"},
            "hdfs-site": {
                "dfs.replication": 1,
                "dfs.namenode.http-address": at["status"],
                "dfs.namenode.datanode.registration.ip-hostname-check": "false",
                "dfs.datanode.hostname": HOST,
                **{f"dfs.datanode.{name}": anywhere for name in ("address", "ipc.address", "http.address")},
            },
            "yarn-site": {
                "yarn.resourcemanager.hostname": HOST,
                "yarn.resourcemanager.address": at["manager"],
                "yarn.resourcemanager.scheduler.address": at["scheduler"],
                "yarn.resourcemanager.resource-tracker.address": at["tracker"],
                "yarn.resourcemanager.webapp.address": at["page"],
                "yarn.resourcemanager.admin.address": anywhere,
                "yarn.resourcemanager.am.max-attempts": 1,
                "yarn.nodemanager.hostname": HOST,
                "yarn.nodemanager.address": at["node"],
                "yarn.nodemanager.localizer.address": anywhere,
                "yarn.nodemanager.webapp.address": anywhere,
                "yarn.nodemanager.log-dirs": self.folder / "logs",
                "yarn.nodemanager.resource.memory-mb": 8192,
                "yarn.nodemanager.env-whitelist": ",".join(self.environment.keys() - {"SPARK_HOME"}),
                "yarn.nodemanager.vmem-check-enabled": "false",
                "yarn.nodemanager.disk-health-checker.enable": "false",
            },
            "capacity-scheduler": {f"{QUEUE}.queues": "default", f"{QUEUE}.default.capacity": 100},
        }
