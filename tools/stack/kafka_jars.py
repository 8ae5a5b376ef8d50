"""Apache Kafka's jars, fetched once with Maven and kept in the user's cache folder."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tools.stack.programs import MissingProgramError, require

POM = Path(__file__).with_name("kafka.pom.xml")


def kafka_jars() -> Path:
    """The folder that holds them. Raises MissingProgramError."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "whyred"
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        maven = require("mvn")
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "kafka.lock"):
            if not folder.exists():
                _fetch(maven, folder)
    return folder


def java_command(main_class: str, *arguments: str | Path, heap: str = "256m") -> list[str]:
    """The command that runs one of Kafka's programs. WHYRED_TEST_JAVA_OPTIONS adds options."""
    options = [f"-Xmx{heap}", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    options += os.environ.get("WHYRED_TEST_JAVA_OPTIONS", "").split()
    java, class_path = require("java"), kafka_jars() / "*"
    return [str(word) for word in (java, *options, "-cp", class_path, main_class, *arguments)]


def _fetch(maven: Path, folder: Path) -> None:
    print("Fetching Apache Kafka with Maven", file=sys.stderr)
    unfinished = folder.with_suffix(".part")
    shutil.rmtree(unfinished, ignore_errors=True)
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={unfinished}"]
    command = [str(maven), "--batch-mode", "--quiet", "--file", str(POM), *goal]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stdout + done.stderr).strip().partition("\n")[0]
        raise MissingProgramError(
            "needs Apache Kafka: let Maven reach its repository, "
            f"or set WHYRED_TEST_KAFKA to a broker's HOST:PORT ({cause})"
        )
    unfinished.rename(folder)
