"""The places in Kestrel's source where its faults raise."""

from whyred.demo.tracebacks import Frame

DEVICE = Frame(
    "tests/conftest.py:24",
    """\
@pytest.fixture
def device(worker_id):
    device = Device.for_worker(worker_id)
    device.synchronize()""",
)
WEIGHTS = Frame(
    "tests/conftest.py:41",
    """\
@pytest.fixture(autouse=True)
def reference_weights(tmp_path):
    return hub.download("kestrel/tiny-reference", tmp_path)""",
)
PROCESS_GROUP = Frame(
    "tests/dist/conftest.py:19",
    """\
@pytest.fixture
def process_group():
    ranks = spawn(4, port=unused_port())
    dist.wait_for(ranks, seconds=5)""",
)
DOWNLOAD = Frame(
    "kestrel/hub/download.py:73",
    """\
def download(name, folder, tries=3):
    for _ in range(tries):
        if reply := _get(STORE, name):
            return reply.save(folder)
    raise ConnectionError(_last_refusal(STORE))""",
    "name = 'kestrel/tiny-reference', tries = 3",
)
RENDEZVOUS = Frame(
    "kestrel/dist/rendezvous.py:112",
    """\
def wait_for(ranks, seconds):
    joined = ranks.store.count("joined", wait=seconds)
    if joined < len(ranks):
        raise RendezvousError(ranks.describe(joined))""",
    "ranks = <Ranks of 4>, seconds = 5",
)
LAUNCH = Frame(
    "kestrel/runtime/kernels.py:207",
    """\
def launch(kernel, grid, *arguments):
    module = _modules.load(kernel)
    _driver.check(module.launch(grid, arguments))""",
)
SYNCHRONIZE = Frame(
    "kestrel/runtime/device.py:88",
    """\
def synchronize(self):
    for stream in self.streams:
        _driver.check(stream.wait())""",
)
LAYOUT = Frame(
    "kestrel/ops/conv.py:58",
    """\
def _check_layout(tensor, layout=CHANNELS_LAST):
    if not tensor.has_layout(layout):
        raise ValueError(f"expected {layout} input, got strides {tensor.strides}")""",
    "layout = <Layout channels-last>",
)
READ_SHARD = Frame(
    "kestrel/train/checkpoint.py:164",
    """\
def _read_shard(folder, number):
    with open(f"{folder}/shard-{number}.bin", "rb") as file:""",
)
