import json
import shutil
import subprocess

import pytest
import yaml

from dashboards.generator import JSON_DIR, generate
from tests.support.programs import program
from tests.support.scraping import promtool

FOLDER = JSON_DIR.parent
BOARDS = {name: json.loads(text) for name, text in generate().items()}


def test_the_committed_json_is_what_the_generator_gives():
    committed = {path.name: path.read_text() for path in JSON_DIR.iterdir()}
    assert committed == generate(), "run `python -m dashboards.generator`"


@pytest.mark.parametrize("name", BOARDS)
def test_panels_tile_the_grid_and_follow_the_variables(name):
    board = BOARDS[name]
    variables = {each["name"] for each in board["templating"]["list"]}
    assert {"datasource", "node", "governor" if name == "govern.json" else "gpu"} <= variables
    cells = []
    for panel in board["panels"]:
        assert panel["datasource"]["uid"] == "${datasource}"
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += [(x + dx, y + dy) for dx in range(width) for dy in range(height)]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


@pytest.mark.parametrize("name", BOARDS)
def test_simulated_data_is_marked_at_the_top_and_in_every_legend(name):
    panels = BOARDS[name]["panels"]
    assert "SIMULATED" in json.dumps(panels[0])
    assert all(
        "{{source}}" in each["legendFormat"] for panel in panels for each in panel["targets"]
    )


def test_every_alert_passes_its_unit_tests():
    assert "SUCCESS" in promtool("test", "rules", FOLDER / "alerts.test.yaml")
    (group,) = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
    tests = yaml.safe_load((FOLDER / "alerts.test.yaml").read_text())["tests"]
    fired = {c["alertname"] for t in tests for c in t["alert_rule_test"] if "exp_alerts" in c}
    assert fired == {rule["alert"] for rule in group["rules"]}


@pytest.mark.slow
def test_the_compose_file_is_valid_and_its_parts_fit_together(tmp_path):
    argv = [program("docker-compose"), "--file", FOLDER / "compose.yaml", "config"]
    services = yaml.safe_load(subprocess.check_output(argv))["services"]
    # What the containers would see.
    for service in services.values():
        for mount in (mount for mount in service["volumes"] if mount["type"] == "bind"):
            inside = tmp_path / mount["target"].lstrip("/")
            inside.parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copy if inside.suffix else shutil.copytree
            copy(mount["source"], inside)

    flags = dict(flag.split("=") for flag in services["prometheus"]["command"])
    assert "1 rule files" in promtool("check", "config", f"{tmp_path}{flags['--config.file']}")
    grafana = services["grafana"]["environment"]
    assert flags["--web.listen-address"].startswith("127.0.0.1:")
    assert grafana["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"

    def provisioned(kind):
        (path,) = (tmp_path / "etc/grafana/provisioning" / kind).iterdir()
        return yaml.safe_load(path.read_text())

    (data_source,) = provisioned("datasources")["datasources"]
    assert data_source["url"] == f"http://{flags['--web.listen-address']}"
    (provider,) = provisioned("dashboards")["providers"]
    boards = set((tmp_path / provider["options"]["path"].lstrip("/")).iterdir())
    assert {path.name for path in boards} == set(BOARDS)
    assert tmp_path / grafana["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].lstrip("/") in boards
