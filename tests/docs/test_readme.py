import re
import sys
from pathlib import Path

from streaming.local.command import local_stack
from tests.pipeline import succeeds

ROOT = Path(__file__).parents[2]


def examples(name):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)
    return [re.sub(r" +#.*", "", block) for block in blocks]


def test_both_readmes_give_the_same_commands_and_ci_runs_the_second():
    assert examples("README.zh.md") == examples("README.md")
    ci = (ROOT / ".ci/run").read_text().replace(" --quiet", "").splitlines()
    assert set(examples("README.md")[1].strip().split(" && ")) <= set(ci)


def test_the_steps_lead_to_a_profile_that_the_client_reads(tmp_path, spark_environment):
    _, _, steps, client, own = examples("README.md")
    with local_stack(tmp_path) as stack:
        environment = spark_environment | {"INTERESTS_KAFKA": stack.kafka.address, "INTERESTS_REDIS": stack.redis.url}
        shown = succeeds("sh", "-ec", steps, cwd=tmp_path, env=environment)
        assert re.search(r"^u42  萌宠 6\d%  旅游 3\d%.*searches: 3", shown, re.MULTILINE), shown
        assert succeeds(sys.executable, "-c", client, env=environment) == "萌宠\n"
    assert "旗袍定制\t服饰/女装\t" in succeeds("sh", "-ec", own, cwd=tmp_path, env=spark_environment)
