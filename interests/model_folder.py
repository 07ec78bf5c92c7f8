"""A folder of immutable model versions with a pointer to the current one, on any file system that fsspec has.

current                    the name of a version
versions/NAME/model.zip    all that scoring needs
versions/NAME/report.html  how training went
versions/NAME/about.json   written last: a version without it was cut short, and does not exist
"""

import contextlib
import hashlib
import logging
import re
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

import fsspec
import msgspec

from interests.errors import UserError
from interests.model import Model
from interests.text import segmenter_version

log = logging.getLogger(__name__)


class Version(msgspec.Struct, frozen=True):
    name: str
    published: datetime
    categories: int
    summary: str
    sha256: str


class ModelFolder:
    def __init__(self, url: str) -> None:
        self.url = re.sub(r"(?<=://)[^/]*@", "", str(url))  # For messages: no credentials.
        with self._access():
            # Another process moves the pointer, so a remembered listing would be a stale one.
            self._files, self._root = fsspec.url_to_fs(re.sub("^s3a:", "s3:", str(url)), use_listings_cache=False)

    def current_version(self) -> str:
        with self._access():
            try:
                return self._files.cat_file(f"{self._root}/current").decode(errors="replace").strip()
            except FileNotFoundError:
                raise UserError(
                    f"There is no model in {self.url}. Make one with: interests train PATH --model {self.url}"
                ) from None

    def load(self, version: str | None = None) -> Model:
        """The named version, or else the current one."""
        version = self.current_version() if version is None else version
        about = self._about(version)
        with self._access():
            data = self._files.cat_file(self._path(version, "model.zip"))
        if hashlib.sha256(data).hexdigest() != about.sha256:
            raise self._damaged(version, "its checksum does not match")
        model = Model.from_bytes(data)
        segmenter, trained_with = model.features.segmenter, model.header.segmenter_version
        if (installed := segmenter_version(segmenter)) != trained_with:
            log.warning("Model %s was trained with %s %s, and this is %s.", version, segmenter, trained_with, installed)
        return model

    def publish(self, model: Model, summary: str = "", report: str | None = None) -> None:
        """Add a version and make it the current one."""
        data = model.to_bytes()
        checksum = hashlib.sha256(data).hexdigest()
        about = Version(model.version, datetime.now(UTC), len(model.categories), summary, checksum)
        with self._access():
            if self._files.exists(self._path(model.version, "about.json")):
                raise UserError(f"{self.url} already has a version {model.version}, and versions never change.")
            self._files.makedirs(f"{self._root}/versions/{model.version}", exist_ok=True)
            self._files.pipe_file(self._path(model.version, "model.zip"), data)
            if report is not None:
                self._files.pipe_file(self._path(model.version, "report.html"), report.encode())
            self._replace(self._path(model.version, "about.json"), msgspec.json.encode(about))
            self._replace(f"{self._root}/current", f"{model.version}\n".encode())

    def versions(self) -> list[Version]:
        """Oldest first."""
        with self._access():
            names = [path.split("/")[-2] for path in self._files.glob(self._path("*", "about.json"))]
        return sorted(map(self._about, names), key=lambda version: version.published)

    def use(self, version: str) -> None:
        """Make a version the current one, if it is whole."""
        self.load(version)
        with self._access():
            self._replace(f"{self._root}/current", f"{version}\n".encode())

    def report_url(self, version: str) -> str:
        return f"{self.url.rstrip('/')}/versions/{version}/report.html"

    def _about(self, version: str) -> Version:
        missing = UserError(f"{self.url} has no version {version[:40]!r}. See: interests model list --model {self.url}")
        if not re.fullmatch(r"[\w-]{1,40}", version):
            raise missing
        with self._access():
            try:
                return msgspec.json.decode(self._files.cat_file(self._path(version, "about.json")), type=Version)
            except FileNotFoundError:
                raise missing from None
            except (msgspec.DecodeError, UnicodeError) as error:
                raise self._damaged(version, f"about.json: {error}") from error

    def _path(self, version: str, name: str) -> str:
        return f"{self._root}/versions/{version}/{name}"

    def _replace(self, path: str, data: bytes) -> None:
        """A reader sees the old bytes or the new. A move is a rename on disk and on HDFS, and one copy on S3."""
        draft = f"{path}.{secrets.token_hex(4)}.tmp"
        self._files.pipe_file(draft, data)
        self._files.mv(draft, path)

    def _damaged(self, version: str, reason: str) -> UserError:
        return UserError(f"Model version {version} in {self.url} is damaged: {reason}.")

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Each file system's client has errors of its own, with no common base.
            raise UserError(f"Cannot use the model folder {self.url}: {error}") from error
