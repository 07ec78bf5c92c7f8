"""The `model` command: list a folder's versions, or switch to one."""

from cyclopts import App

from interests.flags import ModelPath
from interests.model.versions import ModelFolder

app = App(name="model", help="List model versions, or switch to one.")


@app.command(name="list")
def list_versions(*, model: ModelPath) -> None:
    """List the versions, oldest first. A star marks the current one."""
    folder = ModelFolder(model)
    current = folder.current_version()
    for version in folder.versions():
        star = "*" if version.name == current else " "
        print(f"{star} {version.name}  {version.published:%Y-%m-%d %H:%M} UTC  {version.summary}")


@app.command
def use(version: str, /, *, model: ModelPath) -> None:
    """Make a version the current one. Running streams take it up within seconds."""
    ModelFolder(model).use(version)
    print(version)
