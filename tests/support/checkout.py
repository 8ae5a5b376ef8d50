"""A copy of the checkout, and what Docker Compose would send of it to be built."""

import io
import os
import shutil
import subprocess
import tarfile
from http.server import BaseHTTPRequestHandler

from tests.support.monitoring import receiving
from tests.support.programs import require
from tests.support.shared import ROOT


def unignored_files(checkout):
    """What a clone would have, with any files that are not yet committed."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=checkout, text=True).split("\0")
    return {name for name in names if (checkout / name).is_file()}


def clone(folder):
    """Make the folder a git repository of those files, and return it."""
    for name in unignored_files(ROOT):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", folder]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Release"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    return folder


class _Engine(BaseHTTPRequestHandler):
    """It keeps the context of a build, and builds nothing."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("API-Version", "1.44")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(b"{}")

    do_HEAD = do_GET

    def do_POST(self):
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.server.received.append(b"".join(chunks))
        self.send_error(501)

    def log_message(self, *_):
        pass


def build_context(checkout):
    """The contents of each file that the real Compose sends, by name."""
    with receiving(_Engine) as engine:
        variables = {"DOCKER_HOST": f"tcp://{engine.address}", "DOCKER_BUILDKIT": "0"}
        # None of the developer's own settings, which could name a real engine.
        variables |= {"PATH": os.environ["PATH"], "HOME": str(checkout / ".cache")}
        command = [require("docker-compose"), "build", "gateway"]
        done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    assert engine.received, done.stdout + done.stderr
    with tarfile.open(fileobj=io.BytesIO(engine.received[0])) as context:
        return {each.name: context.extractfile(each).read() for each in context if each.isfile()}
