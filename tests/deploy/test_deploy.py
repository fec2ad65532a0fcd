import re
import shutil
import sys

import yaml

from edge.settings import load_settings
from tests.support.tools import COMMAND, ROOT, run, tool

DEPLOY = ROOT / "deploy"


def test_the_unit_is_valid_and_hardened(tmp_path):
    text = (DEPLOY / "sonoeye-edge.service").read_text()
    (unit := tmp_path / "sonoeye-edge.service").write_text(
        text.replace("/opt/sonoeye/bin", str(COMMAND.parent))
    )
    assert unit.name not in run(tool("systemd-analyze"), "verify", unit).stderr
    assert " OK " in run(tool("systemd-analyze"), "security", "--offline=yes", unit).stdout


def test_the_dockerfile_passes_hadolint():
    assert run(COMMAND.with_name("hadolint"), DEPLOY / "Dockerfile").stdout == ""


def test_the_alerts_are_valid_and_name_only_metrics_that_exist(node, pacs):
    assert "SUCCESS" in run(tool("promtool"), "check", "rules", DEPLOY / "alerts.yaml").stdout
    metrics = node.configure(pacs.settings()).start().http.get("/metrics").text
    used = set(re.findall(r"sonoeye_\w+", (DEPLOY / "alerts.yaml").read_text()))
    assert used <= set(re.findall(r"# TYPE (\w+)", metrics))


def test_the_compose_files_variables_are_valid_settings(monkeypatch):
    variables = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["node"][
        "environment"
    ]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert load_settings(None).destinations[0].port == 4242


def test_the_wheel_holds_all_that_the_demonstration_needs(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    script = "import edge.cli; print(edge.cli.__file__); edge.cli.main()"
    site = {"PYTHONPATH": str(tmp_path / "site")}
    output = run(
        sys.executable, "-c", script, "demo", "--patients", 1, cwd=tmp_path, env=site
    ).stdout
    assert output.startswith(site["PYTHONPATH"])
    assert "report  Eye-RADS" in output
