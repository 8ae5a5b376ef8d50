"""A real Kubernetes API server with its etcd, on loopback. Its nodes are only objects."""

import json
import re
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack

import yaml

from tests.support.programs import require
from tests.support.shared import ROOT
from tests.support.waiting import wait_for
from tools.stack.network import LOOPBACK, answers, free_port
from tools.stack.process import Process

_RBAC = "/apis/rbac.authorization.k8s.io/v1"
_ACCOUNT = "system:serviceaccount:whyred:whyred"


class Kubernetes(ExitStack):
    """Use it in a `with` block. `kubeconfig` is a file with only the rights that the docs give.

    The methods act as an administrator with kubectl. `tokens` has those of `admin`, `whyred` and
    `nobody`.
    """

    def __init__(self, folder):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self.authority, self.kubeconfig = folder / "tls.crt", folder / "kubeconfig"
        self.tokens = {user: f"token-of-{user}" for user in ("admin", "whyred", "nobody")}

    def __enter__(self):
        with ExitStack() as started:
            etcd, address = self._etcd()
            self.api_server = self._api_server(address)
            for process in (etcd, self.api_server):
                started.callback(process.kill)
                process.start()
            self._grant_rights()
            self.write_kubeconfig(self.kubeconfig, self.tokens["whyred"])
            self.push(started.pop_all())
        return self

    def request(self, method, path, body=None, kind="application/json", user="admin"):
        """Return the status and the text of the answer."""
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        context = ssl.create_default_context(cafile=self.authority)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def call(self, *request, **more):
        status, text = self.request(*request, **more)
        assert status < 300, text
        return json.loads(text)

    def set_nodes(self, names):
        self.call("DELETE", "/api/v1/nodes")
        for name in names:
            self.call("POST", "/api/v1/nodes", {"metadata": {"name": name}})

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def annotations(self, name):
        return self.node(name)["metadata"].get("annotations", {})

    def cordoned(self):
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        return [each["metadata"]["name"] for each in nodes if each["spec"].get("unschedulable")]

    def patch(self, name, body):
        path = f"/api/v1/nodes/{name}?fieldManager=kubectl"
        self.call("PATCH", path, body, "application/strategic-merge-patch+json")

    def cordon(self, name):
        self.patch(name, {"spec": {"unschedulable": True}})

    def uncordon(self, name):
        self.patch(name, {"spec": {"unschedulable": None}})

    def write_kubeconfig(self, path, token):
        cluster = {"server": self.url, "certificate-authority": str(self.authority)}
        config = {
            "current-context": "ci",
            "contexts": [{"name": "ci", "context": {"cluster": "ci", "user": "whyred"}}],
            "clusters": [{"name": "ci", "cluster": cluster}],
            "users": [{"name": "whyred", "user": {"token": token}}],
        }
        path.write_text(json.dumps(config))
        return path

    def _etcd(self):
        clients, peers = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        command = [require("etcd"), "--data-dir", self.folder / "etcd", "--unsafe-no-fsync"]
        command += ["--listen-client-urls", clients, "--advertise-client-urls", clients]
        command += ["--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers]
        command += ["--initial-cluster", f"default={peers}"]
        log = self.folder / "etcd.log"
        return Process(command, log, ready=lambda: answers(f"{clients}/health")), clients

    def _api_server(self, etcd):
        key, users = self.folder / "tls.key", self.folder / "tokens.csv"
        certificate = [require("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
        certificate += ["-subj", "/CN=kubernetes", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        certificate += ["-keyout", key, "-out", self.authority]
        subprocess.run(certificate, check=True, capture_output=True)
        users.write_text(
            f"{self.tokens['admin']},admin,1,system:masters\n"
            f"{self.tokens['whyred']},{_ACCOUNT},2\n{self.tokens['nobody']},nobody,3\n"
        )
        flags = {
            "etcd-servers": etcd,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": self.authority,
            "tls-private-key-file": key,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "local",
            "token-auth-file": users,
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        command = [require("kube-apiserver"), *(f"--{k}={v}" for k, v in flags.items())]
        return Process(command, self.folder / "kube-apiserver.log", ready=self._is_ready)

    def _is_ready(self):
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def _grant_rights(self):
        page = (ROOT / "docs" / "draining.md").read_text()
        (manifests,) = re.findall(r"^```yaml\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
        for each in yaml.safe_load_all(manifests):
            self.call("POST", f"{_RBAC}/{each['kind'].lower()}s", each)
        wait_for(lambda: self.request("GET", "/api/v1/nodes", user="whyred")[0] == 200)
