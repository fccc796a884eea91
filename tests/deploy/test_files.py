"""The files in deploy/, and the manual's call, each with the program that reads it."""

import base64
import json
import re
import shutil
import subprocess
import urllib.parse
from pathlib import Path

import onnx
import pytest

from tests import samples
from tests.programs import BIN, ROOT, http_get, run_program, wait_for

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "smelt"
EVERY_VALUE = {
    "autoscaling": {"enabled": True},
    "access": {"tokenSecret": "t", "tlsSecret": "c", "mutualTls": True, "admins": ["ops"]},
    "store": {
        "s3": {
            "url": "s3://models/smelt",
            "region": "us-east-1",
            "endpoint": "http://127.0.0.1:9",
            "pathStyle": True,
            "credentialsSecret": "aws",
        }
    },
    "pluginVolume": {"persistentVolumeClaim": {"claimName": "plugins"}},
    "pipelines": {"idle": 'stages { name: "nothing" }'},
}


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def test_the_chart_renders_with_flags_that_the_daemon_has(tmp_path):
    values = tmp_path / "values.json"
    values.write_text(json.dumps(EVERY_VALUE))
    output_of("helm", "lint", "--strict", CHART, "-f", values)
    text = output_of("helm", "template", "test", CHART, "-f", values)
    assert sorted(re.findall(r"^kind: (\w+)", text, re.M)) == [
        "ConfigMap",
        "Deployment",
        "HorizontalPodAutoscaler",
        "PodDisruptionBudget",
        "Service",
        "ServiceAccount",
    ]
    flags = re.findall(r'^ +- "?(--[^"\n]+)', text, re.M)
    assert "--tls-client-ca=/etc/smelt/tls/ca.crt" in flags
    # --probe parses them all, and then stops for want of an address.
    assert "--probe needs" in run_program("smeltd", *flags, "--probe", status=2).stderr
    for folder in re.findall(r"=(/etc/smelt/\w+)", text):
        assert f"mountPath: {folder}," in text


@pytest.mark.parametrize(
    ("values", "named"),
    [("replicas=1", "allowAnonymous"), ("access.allowAnonymous=true,replicas=2", "store.s3.url")],
)
def test_the_chart_refuses_what_cannot_work(values, named):
    assert named in output_of("helm", "template", "test", CHART, "--set", values, status=1)


def test_the_compose_file_is_valid():
    file = DEPLOY / "compose" / "compose.yaml"
    services = json.loads(output_of("docker-compose", "-f", file, "config", "--format", "json"))
    for service in services["services"].values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (ROOT / volume["source"]).is_file()


def test_the_unit_is_valid(tmp_path):
    unit = (DEPLOY / "systemd" / "smeltd.service").read_text()
    (tmp_path / "smeltd.service").write_text(unit.replace("/opt/smelt/bin", str(BIN)))
    command = ["systemd-analyze", "verify", tmp_path / "smeltd.service"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "smeltd" not in done.stderr


def test_prometheus_answers_every_query_of_the_dashboard(start_daemon, start_server, tmp_path):
    daemon = start_daemon()
    config = (DEPLOY / "compose" / "prometheus.yaml").read_text()
    config = config.replace("smeltd:7434", daemon.metrics_address).replace("15s", "200ms")
    (tmp_path / "prometheus.yaml").write_text(config)
    words = ["prometheus", "--web.listen-address={}", f"--storage.tsdb.path={tmp_path}/data"]
    address, _ = start_server([*words, f"--config.file={tmp_path}/prometheus.yaml"], "/-/ready")

    def has_numbers(query):
        model = samples.save_text(tmp_path / "m.onnxtxt")
        daemon.smelt("optimize", model, "-o", tmp_path / "out.onnx", "--no-cache")
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        series = json.loads(http_get(url))["data"]["result"]
        return series and all(one["value"][1] != "NaN" for one in series)

    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel["targets"]):
        wait_for(lambda query=query: has_numbers(query))


def test_the_manuals_grpcurl_call(daemon):
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "grpc.md").read_text(), re.S)
    events = output_of("bash", "-c", script.replace("127.0.0.1:7433", daemon.address))
    result = json.loads(events[events.rindex("\n{") :])["result"]
    model = onnx.load_from_string(base64.b64decode(result["files"][0]["data"]))
    assert [node.op_type for node in model.graph.node] == ["Relu"]
    health = output_of("grpcurl", "-plaintext", daemon.address, "grpc.health.v1.Health/Check")
    assert json.loads(health) == {"status": "SERVING"}


def test_the_image_compiles_a_model(tmp_path, monkeypatch):
    """Needs root. This checkout's build stands in for the first stage, which would download."""
    output_of(DEPLOY / "root_filesystem.sh", tmp_path / "stage" / "image")
    (tmp_path / "context").mkdir()
    samples.save_text(tmp_path / "context" / "m.onnxtxt")
    (tmp_path / "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    helpers = Path(shutil.which("buildah")).parent.parent / "lib" / "podman"
    (tmp_path / "containers.conf").write_text(f'[engine]\nhelper_binaries_dir = ["{helpers}"]')
    monkeypatch.setenv("CONTAINERS_CONF", str(tmp_path / "containers.conf"))
    recipe = (DEPLOY / "Dockerfile").read_text()
    (tmp_path / "Dockerfile").write_text(
        recipe[recipe.index("FROM scratch") :]
        + """COPY m.onnxtxt /tmp/
        RUN ["smelt", "compile", "/tmp/m.onnxtxt", "-o", "/tmp/bundle", "--verify"]
        RUN ["smelt", "bench", "/tmp/bundle", "--dim", "batch=2"]
        """
    )
    storage = [
        "--root",
        tmp_path / "root",
        "--runroot",
        tmp_path / "run",
        "--storage-driver",
        "vfs",
    ]
    text = output_of(
        *("buildah", *storage, "bud", "--isolation", "chroot", "--format", "docker"),
        *("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"),  # its own are too high
        *("--pull=never", "--signature-policy", tmp_path / "policy.json"),
        *("--build-context", f"build={tmp_path / 'stage'}", "-f", tmp_path / "Dockerfile"),
        tmp_path / "context",
    )
    assert "Compiled /tmp/m.onnxtxt" in text
