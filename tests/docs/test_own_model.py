import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

GUIDES = Path(__file__).parents[2] / "docs/guides"


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (GUIDES / name).read_text("utf-8"), re.DOTALL)


def test_both_languages_give_the_same_commands_and_output():
    assert blocks("own-model.zh.md", r"\w+") == blocks("own-model.md", r"\w+")


def test_the_guide_s_commands_do_what_it_says(tmp_path):
    shutil.copytree(GUIDES / "own-model", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    script = "".join(blocks("own-model.md", "sh"))
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seeds, classified = blocks("own-model.md", "text")
    assert set(seeds.splitlines()) <= set((tmp_path / "seeds.txt").read_text("utf-8").splitlines())
    assert float(re.search(r"answers ([\d.]+)%", done.stdout)[1]) < 50
    missed = done.stdout.partition("unanswered queries")[2].partition("Commonest words")[0].split()
    assert {"冻干", "红米", "优惠券"} <= set(missed)
    before, after = map(float, re.findall(r"recall ([\d.]+) ±", done.stdout))
    assert before < 0.6 and after > 0.85
    assert done.stdout.endswith(classified)
