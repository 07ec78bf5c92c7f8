"""Jars from a Maven repository, checked and kept in the user's cache."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from interests.errors import UserError
from interests.runtime.cache import cached, maven_mirror, without_password

log = logging.getLogger(__name__)

# What the connector needs beyond Spark's own jars. Its POM gives the versions.
CONNECTOR_DEPENDENCIES = ("spark-token-provider-kafka-0-10_", "kafka-clients", "commons-pool2")
TIMEOUT_SECONDS = 30
PARALLEL_DOWNLOADS = 8


class Artifact(NamedTuple):
    group: str
    name: str
    version: str
    sha256: str | None = None
    """The pinned digest. Without one, the jar is checked against the repository's own SHA-1."""

    def path(self, extension: str) -> str:
        return f"{self.group.replace('.', '/')}/{self.name}/{self.version}/{self.name}-{self.version}.{extension}"


def kafka_connector(spark_version: str, scala_version: str) -> list[Path]:
    """The jars of Spark's Kafka source. `scala_version` may be 2.13 or 2.13.18."""
    scala = ".".join(scala_version.split(".")[:2])
    connector = Artifact("org.apache.spark", f"spark-sql-kafka-0-10_{scala}", spark_version)

    def fill(folder: Path) -> None:
        needed = [each for each in _dependencies(connector) if each.name.startswith(CONNECTOR_DEPENDENCIES)]
        download("Spark's Kafka connector", [connector, *needed], folder)

    try:
        return sorted(cached(f"{connector.name}-{spark_version}", fill).glob("*.jar"))
    except UserError as error:
        coordinate = f"{connector.group}:{connector.name}:{connector.version}"
        raise UserError(f"{error} Or run the job with: spark-submit --packages {coordinate}") from error


def download(title: str, artifacts: Sequence[Artifact], folder: Path) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    log.info("Downloading %s (%d jars) into %s, once", title, len(artifacts), folder)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with (
        Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress,
        ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool,
    ):
        jars = progress.track(pool.map(_jar, artifacts), total=len(artifacts), description=title)
        for jar, artifact in zip(jars, artifacts, strict=True):
            (folder / f"{artifact.name}-{artifact.version}.jar").write_bytes(jar)


def _jar(artifact: Artifact) -> bytes:
    jar = _fetch(artifact.path("jar"))
    if artifact.sha256:
        intact = hashlib.sha256(jar).hexdigest() == artifact.sha256
    else:
        intact = _fetch(artifact.path("jar.sha1")).lower().startswith(hashlib.sha1(jar).hexdigest().encode())
    if not intact:
        raise _failure(artifact.path("jar"), "its checksum is wrong")
    return jar


def _dependencies(artifact: Artifact) -> list[Artifact]:
    try:
        pom = ElementTree.fromstring(_fetch(artifact.path("pom")))
    except ElementTree.ParseError as error:
        raise _failure(artifact.path("pom"), "the answer is no POM") from error
    return [
        Artifact(*(entry.findtext(f"{{*}}{tag}", "") for tag in ("groupId", "artifactId", "version")))
        for entry in pom.iterfind("{*}dependencies/{*}dependency")
        if entry.findtext("{*}scope", "compile") == "compile"
    ]


def _fetch(path: str) -> bytes:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    with requests.Session() as session:
        session.mount("https://", HTTPAdapter(max_retries=Retry(2, backoff_factor=0.5, status_forcelist=(502, 503))))
        try:
            response = session.get(f"{maven_mirror()}/{path}", timeout=TIMEOUT_SECONDS)
        except requests.RequestException as error:
            # Only the kind of error, because its text can hold the mirror's password.
            raise _failure(path, type(error).__name__) from None
    if not response.ok:
        raise _failure(path, f"HTTP status {response.status_code}")
    return response.content


def _failure(path: str, cause: str) -> UserError:
    return UserError(
        f"Cannot download {path} from {without_password(maven_mirror())}: {cause}. "
        "Set INTERESTS_MAVEN_MIRROR to a Maven repository that this machine reaches."
    )
