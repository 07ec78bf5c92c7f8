import threading
import uuid

import pytest

from interests.errors import UserError
from interests.model.versions import ModelFolder
from tests.models import fit, publish

ROWS = [("萌宠", "猫咪掉毛"), ("汽车", "轿车油耗")]


@pytest.mark.parametrize("local", [True, False])
def test_publishing_adds_a_version_and_use_rolls_back(tmp_path, local):
    url = str(tmp_path / "模型 [1]") if local else f"memory://{uuid.uuid4()}"
    first, second = publish(url, ROWS), publish(url, [*ROWS, ("旅游", "机票")])
    folder = ModelFolder(url)
    assert [version.name for version in folder.versions()] == [first.version, second.version]
    assert folder.load().categories == second.categories
    folder.use(first.version)
    assert (folder.current_version(), folder.load().categories) == (first.version, first.categories)
    with pytest.raises(UserError, match="never change"):
        folder.publish(second)


@pytest.mark.parametrize("name", ["model.zip", "about.json"])
def test_a_damaged_version_is_refused_and_the_others_stay_usable(tmp_path, name):
    first, second = publish(tmp_path, ROWS), publish(tmp_path, ROWS)
    path = tmp_path / "versions" / first.version / name
    path.write_bytes(b"\xff" + path.read_bytes()[1:])
    folder = ModelFolder(str(tmp_path))
    with pytest.raises(UserError, match=f"{first.version} .* is damaged"):
        folder.use(first.version)
    assert folder.load().version == folder.versions()[-1].name == second.version


def test_a_version_that_was_cut_short_does_not_exist(tmp_path):
    model = publish(tmp_path, ROWS)
    (tmp_path / "versions/half").mkdir()
    (tmp_path / "versions/half/model.zip").write_bytes(model.to_bytes())
    assert [version.name for version in ModelFolder(str(tmp_path)).versions()] == [model.version]
    for name in ("half", "", f"../versions/{model.version}"):
        with pytest.raises(UserError, match="has no version"):
            ModelFolder(str(tmp_path)).use(name)


def test_a_reader_only_ever_sees_a_whole_pointer(tmp_path):
    names = [publish(tmp_path, ROWS).version for _ in range(2)]
    folder, seen = ModelFolder(str(tmp_path)), set()
    writer = threading.Thread(target=lambda: [folder.use(name) for name in names * 30])
    writer.start()
    while writer.is_alive():
        seen.add(folder.current_version())
    assert seen == set(names)


def test_a_missing_model_and_an_unknown_scheme_get_a_message_with_no_password(tmp_path):
    with pytest.raises(UserError, match="There is no model"):
        ModelFolder(str(tmp_path / "none")).load()
    with pytest.raises(UserError, match="Cannot use the model folder") as raised:
        ModelFolder("nope://me:secret@host/model")
    assert "secret" not in str(raised.value)


def test_the_model_command_lists_versions_and_switches(tmp_path, run):
    first, second = publish(tmp_path, ROWS), publish(tmp_path, ROWS)
    assert run("model", "use", first.version, "--model", tmp_path).returncode == 0
    lines = run("model", "list", env={"INTERESTS_MODEL": tmp_path}).stdout.splitlines()
    assert [line[:15] for line in lines] == [f"* {first.version}", f"  {second.version}"]


def test_a_version_after_an_at_sign_stays_current_whatever_the_pointer_says(tmp_path):
    first = publish(tmp_path / "m", ROWS)
    pinned = ModelFolder(f"{tmp_path}/m@{first.version}")
    second = publish(tmp_path / "m", ROWS)
    assert (pinned.current_version(), pinned.load().version) == (first.version, first.version)
    assert pinned.active_version() == second.version
    with pytest.raises(UserError, match="has no version 'typo'"):
        ModelFolder(f"{tmp_path}/m@typo").load()


def test_a_folder_may_have_an_at_sign_in_its_name(tmp_path):
    model = publish(tmp_path / "m@prod", ROWS)
    publish(tmp_path / "m", ROWS)
    assert ModelFolder(f"{tmp_path}/m@prod").load().version == model.version
    assert ModelFolder(f"{tmp_path}/m@prod@{model.version}").load().version == model.version


def test_a_version_published_without_activation_is_listed_but_not_current(tmp_path, run):
    folder, first, second = ModelFolder(str(tmp_path)), fit(ROWS).model, fit(ROWS).model
    folder.publish(first, activate=False)
    assert run("model", "list", "--model", tmp_path).stdout.startswith(f"  {first.version}")
    with pytest.raises(UserError, match=f"interests model use {first.version}"):
        folder.load()
    folder.use(first.version)
    folder.publish(second, activate=False)
    assert (folder.current_version(), folder.load(second.version).version) == (first.version, second.version)
