"""The shipped rules, the far ends of Alertmanager's receivers, and shorter waits for tests."""

import json
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler

import yaml

from tests.support.programs import require
from tools.stack.monitoring import CONFIGS, load_config
from tools.stack.network import LOOPBACK


def run_tool(name, *arguments, given=None):
    """What a program prints. It must succeed."""
    command = [require(name), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def alert_rules():
    files = sorted((CONFIGS / "rules").glob("*.yml"))
    groups = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    return [rule for group in groups for rule in group["rules"] if "alert" in rule]


def finding_rules():
    """The rules about findings, by kind."""
    kinds = [(re.search(r'kind="(\w+)"', rule["expr"]), rule) for rule in alert_rules()]
    return {kind[1]: rule for kind, rule in kinds if kind}


class Webhook(BaseHTTPRequestHandler):
    """It answers as Slack does, too."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(json.loads(body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"QUIT"):
                self.wfile.write(b"221 bye\r\n")
                return
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                letter = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(message_from_bytes(letter, policy=policy.default))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def receiving(handler):
    """A server with `address`, and with `received` holding what came."""
    with socketserver.ThreadingTCPServer((LOOPBACK, 0), handler) as server:
        server.daemon_threads = True
        server.received, server.address = [], f"{LOOPBACK}:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def notify_quickly(alertmanager, webhook):
    """Send every receiver's notifications to the webhook, and shorten the waits."""
    for receiver in alertmanager.config["receivers"]:
        url = f"http://{webhook.address}"
        receiver["webhook_configs"] = [{"url": url, "send_resolved": True}]
    _shorten_waits(alertmanager.config["route"])


@contextmanager
def examples_receiving(alertmanager, folder):
    """Give every receiver the example's Slack, e-mail and webhook, and yield those three ends."""
    examples = load_config("examples/receivers.yml")["receivers"]
    configs = {key: value for each in examples for key, value in each.items() if key != "name"}
    with receiving(Webhook) as slack, receiving(Mailbox) as mail, receiving(Webhook) as webhook:
        (folder / "slack-url").write_text(f"http://{slack.address}\n")
        (folder / "password").write_text("unused")
        configs["slack_configs"][0]["api_url_file"] = str(folder / "slack-url")
        configs["email_configs"][0].update(
            smarthost=mail.address, require_tls=False, auth_password_file=str(folder / "password")
        )
        configs["webhook_configs"][0]["url"] = f"http://{webhook.address}"
        for receiver in alertmanager.config["receivers"]:
            receiver.update(configs)
        gather_groups(alertmanager)
        yield slack, mail, webhook


def gather_groups(alertmanager):
    """Wait long enough that a busy machine has a whole group before its first notification."""
    _shorten_waits(alertmanager.config["route"], "5s")


def _shorten_waits(route, group_wait="1s"):
    route.update(group_wait=group_wait, group_interval="1s")
    for child in route.get("routes", ()):
        _shorten_waits(child, group_wait)


def scrape_quickly(prometheus):
    prometheus.config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}


def notified(webhook, status="firing"):
    """Every alert of every notification so far that has this status."""
    alerts = [alert for notification in list(webhook.received) for alert in notification["alerts"]]
    return [alert for alert in alerts if alert["status"] == status]
