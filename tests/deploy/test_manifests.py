"""The Kubernetes manifests agree with each other, with the Dockerfile and with the commands."""

from pathlib import Path

import pytest
import yaml

from streamdrift.cli import cli

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
OBJECTS = [
    each
    for name in KUSTOMIZATION["resources"]
    for each in yaml.safe_load_all((FOLDER / name).read_text())
]
PODS = [each["spec"]["template"] for each in OBJECTS if each["kind"] == "Deployment"]


def test_every_manifest_is_applied_and_selects_a_pod():
    files = {path.name for path in FOLDER.iterdir()}
    assert files == {"kustomization.yaml", *KUSTOMIZATION["resources"]}
    for each in OBJECTS:
        labels = (each["spec"].get("selector") or each["spec"]["podSelector"])["matchLabels"]
        assert any(labels.items() <= pod["metadata"]["labels"].items() for pod in PODS)


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["spec"]["containers"][0]["name"])
def test_a_pod_runs_a_valid_command_as_the_images_user_on_the_port_that_it_names(pod):
    (container,) = pod["spec"]["containers"]
    _, name, *arguments = container["command"]
    given = cli.get_command(None, name).make_context(name, arguments).params
    dockerfile = (ROOT / "Dockerfile").read_text().splitlines()
    assert f"WORKDIR {given['monitor_files'][0]}" in dockerfile
    assert f"USER {pod['spec']['securityContext']['runAsUser']}" in dockerfile
    assert container["image"] == KUSTOMIZATION["images"][0]["name"]
    if name == "run":
        port = given["web"]["web_port"]
        assert container["ports"] == [{"name": "http", "containerPort": port}]
        assert pod["metadata"]["annotations"]["prometheus.io/port"] == str(port)
