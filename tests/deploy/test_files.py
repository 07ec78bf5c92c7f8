"""What needs Docker or Kubernetes to run is at least checked by its own tool."""

import json
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from interests.runtime.conda import program

DEPLOY = Path(__file__).parents[2] / "deploy"


def passes(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_kubernetes_manifests_fit_the_api_schemas_with_no_unknown_field():
    manifests = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    for manifest in manifests:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    assert [manifest["kind"] for manifest in manifests] == ["ConfigMap", "PersistentVolumeClaim", "Deployment"]


@pytest.mark.slow
def test_compose_accepts_its_file_and_publishes_ports_on_loopback_only():
    resolved = json.loads(passes(program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format=json"))
    ports = [port for service in resolved["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.slow
def test_the_dockerfile_linter_finds_nothing(monkeypatch):
    npx = program("npx", "nodejs")
    monkeypatch.setenv("PATH", str(npx.parent), prepend=":")
    assert json.loads(passes(npx, "--yes", "dockerfile-utils@0.16.3", "lint", "--json", DEPLOY / "Dockerfile")) == []


@pytest.mark.slow
def test_shellcheck_accepts_the_scripts():
    passes(program("shellcheck"), *DEPLOY.glob("*.sh"), DEPLOY / "python.in", DEPLOY.parent / ".ci" / "run")
