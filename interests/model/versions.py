"""A folder of immutable model versions with a pointer to the current one, on any file system that fsspec has.

current                    the name of a version
versions/NAME/model.zip    all that scoring needs
versions/NAME/report.html  how training went
versions/NAME/about.json   written last: a version without it is incomplete, and is ignored

`DIR@VERSION` names a folder whose current version is VERSION, whatever its pointer says.
"""

import hashlib
import logging
import re
from datetime import UTC, datetime

import msgspec

from interests.errors import UserError
from interests.files.folder import Folder
from interests.model.linear import Model
from interests.model.text import segmenter_version

VERSION_NAME = r"[\w-]{1,40}"

log = logging.getLogger(__name__)


class Version(msgspec.Struct, frozen=True):
    name: str
    published: datetime
    summary: str
    sha256: str


class ModelFolder:
    def __init__(self, url: str) -> None:
        self._folder, self._pinned = _open(str(url))
        self.url = self._folder.url

    def current_version(self) -> str:
        """The version that was named with the folder, or else the active one."""
        if version := self._pinned or self.active_version():
            return version
        if versions := self.versions():
            use = f"interests model use {versions[-1].name} --model {self.url}"
            raise UserError(f"No version in {self.url} is current yet. Choose one with: {use}")
        raise UserError(f"There is no model in {self.url}. Make one with: interests train PATH --model {self.url}")

    def active_version(self) -> str | None:
        """The version that the folder's pointer names."""
        pointer = self._folder.read("current")
        return None if pointer is None else pointer.decode(errors="replace").strip()

    def load(self, version: str | None = None) -> Model:
        """The named version, or else the current one."""
        version = self.current_version() if version is None else version
        about = self._about(version)
        if about is None:
            raise UserError(f"{self.url} has no version {version[:40]!r}. See: interests model list --model {self.url}")
        data = self._folder.read(f"versions/{version}/model.zip")
        if data is None or hashlib.sha256(data).hexdigest() != about.sha256:
            raise self._damaged(version, "model.zip is missing" if data is None else "its checksum does not match")
        model = Model.from_bytes(data)
        segmenter, trained_with = model.features.segmenter, model.header.segmenter_version
        if (installed := segmenter_version(segmenter)) != trained_with:
            log.warning("Model %s was trained with %s %s, and this is %s.", version, segmenter, trained_with, installed)
        return model

    def publish(self, model: Model, summary: str = "", report: str | None = None, activate: bool = True) -> None:
        """Add a version and, with `activate`, make it the current one."""
        if self._about(model.version):
            raise UserError(f"{self.url} already has a version {model.version}, and versions never change.")
        data = model.to_bytes()
        about = Version(model.version, datetime.now(UTC), summary, hashlib.sha256(data).hexdigest())
        self._folder.write(f"versions/{model.version}/model.zip", data)
        if report is not None:
            self._folder.write(f"versions/{model.version}/report.html", report.encode())
        self._folder.replace(f"versions/{model.version}/about.json", msgspec.json.encode(about))
        if activate:
            self._folder.replace("current", f"{model.version}\n".encode())

    def versions(self) -> list[Version]:
        """Oldest first. One whose record is damaged is left out, with a warning, so that the others can be used."""
        found = []
        for name in self._folder.names("versions"):
            try:
                found.append(self._about(name))
            except UserError as error:
                log.warning("%s", error)
        return sorted(filter(None, found), key=lambda version: version.published)

    def use(self, version: str) -> None:
        """Make a version the current one, after checking that it loads."""
        self.load(version)
        self._folder.replace("current", f"{version}\n".encode())

    def report_url(self, version: str) -> str:
        return f"{self.url.rstrip('/')}/versions/{version}/report.html"

    def _about(self, version: str) -> Version | None:
        data = self._folder.read(f"versions/{version}/about.json") if re.fullmatch(VERSION_NAME, version) else None
        try:
            return None if data is None else msgspec.json.decode(data, type=Version)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise self._damaged(version, f"about.json: {error}") from error

    def _damaged(self, version: str, reason: str) -> UserError:
        return UserError(f"Model version {version} in {self.url} is damaged: {reason}.")


def _open(url: str) -> tuple[Folder, str | None]:
    """The folder, and the version that follows its `@`. A folder of models may itself have an `@` in its name."""
    folder = Folder(url, "model folder")
    named = re.fullmatch(rf"(.+)@({VERSION_NAME})", url)
    if named and not re.fullmatch(r"(?!s3)\w+://[^/]*", named[1]) and not folder.names("versions"):
        before = Folder(named[1], "model folder")
        if before.names("versions"):
            return before, named[2]
    return folder, None
