"""docker-compose.yml and the Dockerfile, as far as they can be run without a Docker engine."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.support.checkout import build_context, clone
from tests.support.monitoring import run_tool
from tests.support.programs import require, skipping_if_missing
from tests.support.stack import fetch
from tests.support.waiting import wait_for
from tools.stack import ROOT, kafka
from tools.stack.monitoring import load_config
from tools.stack.network import LOOPBACK, free_port
from tools.stack.process import Process
from whyred.demo import PROJECT
from whyred.settings import load_settings
from whyred.web.access import secret_of

pytestmark = pytest.mark.slow

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def configured(checkout):
    options = ["--file", checkout / "docker-compose.yml", "--profile", "demo"]
    return json.loads(run_tool("docker-compose", *options, "config", "--format", "json"))


@pytest.fixture(scope="module")
def services():
    return configured(ROOT)["services"]


def instructions(name):
    return re.findall(rf"^{name} (.+)$", DOCKERFILE, re.MULTILINE)


def mounted(service, path):
    """The file in the checkout that a container sees at this path."""
    for volume in service["volumes"]:
        if volume["type"] == "bind" and Path(path).is_relative_to(volume["target"]):
            return Path(volume["source"], Path(path).relative_to(volume["target"]))
    raise AssertionError(f"nothing is mounted at {path}")


def test_images_are_pinned_ports_are_on_loopback_and_servers_are_checked(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in [*images, *instructions("FROM")])
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {LOOPBACK}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["demo"]
    assert [name for name, service in services.items() if "profiles" in service] == ["demo"]
    assert instructions("USER")[-1] not in ("0", "root")


def test_prometheus_and_grafana_find_what_compose_runs(services):
    def address(name):
        return f"{name}:{services[name]['ports'][0]['target']}"

    config = load_config("prometheus.yml")
    server, worker = config["scrape_configs"]
    assert server["static_configs"] == [{"targets": [address("gateway")]}]
    (discovery,) = worker["dns_sd_configs"]
    assert f"0.0.0.0:{discovery['port']}" in services[discovery["names"][0]]["command"]
    (alertmanager,) = config["alerting"]["alertmanagers"]
    assert alertmanager["static_configs"] == [{"targets": [address("alertmanager")]}]

    grafana = services["grafana"]
    source, provider = (
        yaml.safe_load(mounted(grafana, f"/etc/grafana/provisioning/{kind}/whyred.yml").read_text())
        for kind in ("datasources", "dashboards")
    )
    assert source["datasources"][0]["url"] == f"http://{address('prometheus')}"
    boards = list(mounted(grafana, provider["providers"][0]["options"]["path"]).glob("*.json"))
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounted(grafana, home) in boards


@pytest.mark.parametrize("name", ["prometheus", "alertmanager"])
def test_a_monitor_gets_the_file_that_make_stack_runs_and_flags_that_it_knows(services, name):
    flags = dict(flag.split("=") for flag in services[name]["command"])
    assert mounted(services[name], flags["--config.file"]) == ROOT / "prometheus" / f"{name}.yml"
    usage = subprocess.run([require(name), "--help"], capture_output=True, text=True)
    assert all(f"{flag}=" in usage.stdout + usage.stderr for flag in flags)


def secrets_of(config, service):
    """The files that a container sees as secrets, by their paths there."""
    return {
        str(Path("/run/secrets", each.get("target", each["source"]))): Path(
            config["secrets"][each["source"]]["file"]
        )
        for each in config["services"][service].get("secrets", ())
    }


def test_a_fresh_clone_needs_no_secret_and_each_service_gets_those_that_its_settings_name(tmp_path):
    config = configured(clone(tmp_path))
    assert {Path(each["file"]).read_text() for each in config["secrets"].values()} == {""}
    for service, settings in {
        "prometheus": "prometheus/prometheus.yml",
        "alertmanager": "prometheus/examples/receivers.yml",
        "worker": "compose/whyred.toml",
    }.items():
        named = set(re.findall(r"/run/secrets/[\w-]+", (ROOT / settings).read_text()))
        assert named == secrets_of(config, service).keys()
    assert secrets_of(config, "worker").keys() < secrets_of(config, "gateway").keys()
    assert not secrets_of(config, "demo")


def test_the_manuals_steps_give_tokens_that_the_images_users_can_read(tmp_path):
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    steps = re.search(r"### Secrets\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
    checkout = clone(tmp_path)
    subprocess.run(["sh", "-ec", f"umask 077\n{steps}"], cwd=checkout, check=True)
    config = configured(checkout)
    files = secrets_of(config, "worker")
    # Compose mounts a file with its owner and mode, and no image runs as that owner.
    assert all(path.stat().st_mode & stat.S_IROTH for path in files.values())
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in files.values()} == {0o700}
    assert secrets_of(config, "prometheus").items() < files.items()
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=checkout)

    settings = (checkout / "compose" / "whyred.toml").read_text()
    settings = re.sub(r"^# (?=\[\[|\w+ = )", "", settings, flags=re.MULTILINE)
    for inside, outside in files.items():
        settings = settings.replace(inside, str(outside))
    (tmp_path / "on.toml").write_text(settings)
    assert len({*map(secret_of, load_settings(tmp_path / "on.toml").tokens)}) == len(files) == 3


def test_kafka_accepts_the_brokers_settings(services, tmp_path):
    environment = services["kafka"]["environment"] | {"KAFKA_LOG_DIRS": tmp_path / "data"}
    cluster = environment.pop("CLUSTER_ID")
    lines = [
        f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={value}\n"
        for name, value in environment.items()
    ]
    properties = tmp_path / "server.properties"
    properties.write_text("".join(lines))
    with skipping_if_missing():
        kafka.run_tool("kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(properties))
    assert cluster in (tmp_path / "data" / "meta.properties").read_text()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The bin folder that the Dockerfile's COPY and install lines make, run here."""
    root = tmp_path_factory.mktemp("image")
    assert instructions("COPY")[0] == ". ."
    for name, content in build_context(clone(root / "clone")).items():
        (root / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "source" / name).write_bytes(content)
    install = instructions("RUN")[0].replace("/opt/whyred", str(root / "whyred"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PIP_COMPILE": "false"}
    subprocess.run(install, shell=True, cwd=root / "source", env=environment, check=True)
    shutil.rmtree(root / "source")
    return root / "whyred" / "bin"


def test_the_installed_package_writes_the_config_files(image, tmp_path):
    subprocess.run([image / "whyred", "configs", "out"], cwd=tmp_path, check=True)
    for name in ("prometheus/rules/findings.yml", "grafana/dashboards/whyred-fleet.json"):
        assert (tmp_path / "out" / name).read_bytes() == (ROOT / name).read_bytes()


def test_the_services_commands_and_health_checks_work(
    services, image, tmp_path, kafka_servers, kafka_prefix
):
    gateway, worker = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
    settings = mounted(services["gateway"], services["gateway"]["environment"]["WHYRED_SETTINGS"])
    own_topics = tmp_path / "whyred.toml"
    own_topics.write_text(f'{settings.read_text()}\n[kafka]\nprefix = "{kafka_prefix}"\n')

    def here(program, *arguments):
        """A container's command, with loopback addresses in place of Docker's."""
        text = json.dumps(arguments).replace("kafka:19092", kafka_servers)
        text = re.sub(r"[\w.]+:847([01])\b", lambda port: (gateway, worker)[int(port[1])], text)
        return [image / program, *json.loads(text)]

    def healthy(service):
        check = service.get("healthcheck", {}).get("test")
        return not check or subprocess.run(here(*check[1:]), capture_output=True).returncode == 0

    (entrypoint,) = json.loads(instructions("ENTRYPOINT")[0])
    with ExitStack() as running:
        for name in ("worker", "gateway", "demo"):
            process = Process(
                here(entrypoint, *services[name]["command"]),
                tmp_path / f"{name}.log",
                ready=partial(healthy, services[name]),
                env={"WHYRED_SETTINGS": str(own_topics)},
                cwd=tmp_path,
            )
            running.enter_context(process)
        link = f'url="http://localhost:8470/finding?project={PROJECT}'
        wait_for(lambda: link in fetch(f"http://{gateway}/metrics"), 180)
        assert 'id="whyredserverdown"' in fetch(f"http://{gateway}/runbook")
