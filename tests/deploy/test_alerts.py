"""The alert rules, in a real Prometheus that scrapes the job's own endpoint."""

from pathlib import Path

import pytest
import requests
import yaml

from interests.profiles.profile import epoch_ms
from interests.runtime.conda import program
from streaming.driver.meter import Meter
from streaming.driver.metrics import serve_metrics
from streaming.local.server import HOST, Server, free_port
from tests.streaming.scenario import eventually

RULES = Path(__file__).parents[2] / "deploy" / "alerts.yml"


class Prometheus(Server):
    name = "Prometheus"

    def __init__(self, folder, target):
        super().__init__(folder, None)
        self.target = target

    def _prepare(self):
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "query-interests", "static_configs": [{"targets": [self.target]}]}],
        }
        (self.folder / "config.yml").write_text(yaml.dump(config))
        places = [f"--config.file={self.folder / 'config.yml'}", f"--storage.tsdb.path={self.folder / 'data'}"]
        return [str(program("prometheus")), *places, f"--web.listen-address={self.address}"]

    def alerts(self):
        """Those whose condition holds now, whether or not it has held long enough to fire."""
        answer = requests.get(f"http://{self.address}/api/v1/alerts", timeout=30)
        return {alert["labels"]["alertname"] for alert in answer.json()["data"]["alerts"]} if answer.ok else None


@pytest.mark.slow
def test_each_alert_is_raised_by_its_trouble_and_none_by_a_healthy_job(tmp_path):
    meter, target = Meter(), f"{HOST}:{free_port()}"
    status = meter.status
    others = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]} - {"InterestsDown"}

    def healthy():
        status.state, status.at, status.records = "running", epoch_ms(), status.records + 1
        return prometheus.alerts() == set() and status.records > 50

    def troubled():
        status.state, status.lag, status.restarts = "recovering", status.lag + 100_000, status.restarts + 1
        status.records, status.abstained = status.records + 1000, status.abstained + 980
        status.rejected["bad_json"] += 20
        return prometheus.alerts() == others

    with Prometheus(tmp_path, target) as prometheus:
        eventually(lambda: prometheus.alerts() == {"InterestsDown"}, 60, prometheus.alerts)
        serve_metrics(meter, target)
        eventually(healthy, 60, prometheus.alerts)
        eventually(troubled, 60, prometheus.alerts)
