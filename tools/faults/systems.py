"""The two ways to run whyred, as real processes. The benchmarks run them too."""

from pathlib import Path
from typing import Self

from tools.faults.client import Api
from tools.stack import WHYRED
from tools.stack.network import LOOPBACK, answers, free_port
from tools.stack.process import Process
from whyred.kafka.topics import Topics
from whyred.settings import load_settings


class Service(Process):
    """`whyred serve` or `whyred worker`, on a port of its own."""

    def __init__(self, log: Path, *arguments: str | Path) -> None:
        address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{address}"
        command = [*WHYRED, *arguments, "--listen", address]
        super().__init__(command, log, ready=lambda: answers(f"{self.url}/readyz"))


class System:
    """A context manager. `services` are those that should be running."""

    def __init__(self, server: Service) -> None:
        self.server, self.api = server, Api(server.url)
        self.workers: list[Service] = []

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def services(self) -> list[Service]:
        return [self.server, *self.workers]

    def start(self) -> None:
        """Start whichever services are not running, and wait for them all."""
        for service in self.services:
            if not service.running:
                service.start(wait=False)
        for service in self.services:
            service.wait_until_ready()

    def kill(self) -> None:
        for service in self.services:
            service.kill()


class SingleProcess(System):
    def __init__(self, folder: Path, data: Path | None = None) -> None:
        self.data = data or folder / "data"
        super().__init__(Service(folder / "serve.log", "serve", "--data", self.data))


class Cluster(System):
    """A gateway and workers, on topics named after `folder`. `options` go in `[kafka]`."""

    def __init__(self, folder: Path, servers: str, workers: int, **options: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "settings.toml"
        lines = [f"{key} = {value!r}" for key, value in {"prefix": folder.name, **options}.items()]
        path.write_text("\n".join(["[kafka]", *lines]))
        self.servers, self.settings = servers, load_settings(path).kafka
        self.topics = Topics.of(self.settings)
        self._folder, self._hired = folder, 0
        self._arguments = ("--kafka", servers, "--settings", path)
        super().__init__(Service(folder / "gateway.log", "serve", *self._arguments))
        for _ in range(workers):
            self.hire()

    def hire(self) -> Service:
        """Add a worker, not yet started."""
        self._hired += 1
        log = self._folder / f"worker-{self._hired}.log"
        self.workers.append(Service(log, "worker", *self._arguments))
        return self.workers[-1]
