"""The commands that overrule and purge, on both kinds of server, through kills and rebuilds."""

import json
import os
import sqlite3
import subprocess
import zlib
from contextlib import closing

import pytest

from tests.support.cluster import counted
from tests.support.fleet import RUNS, TESTS, of_change, troubled_history
from tests.support.server import Server
from tests.support.systems import SingleProcess, whyred
from tests.support.waiting import wait_for
from tools.stack import WHYRED

pytestmark = pytest.mark.slow
SECRET = 'pa"ss/wörd-0451'


def stored_bytes(folder):
    """The data folder's files, with everything in them that is deflated."""
    raw = b"".join(path.read_bytes() for path in folder.iterdir())
    found, at = [raw], 0
    while at := raw.find(b"\x78\x01", at) + 1:
        try:
            found.append(zlib.decompressobj().decompress(raw[at - 1 : at + 4000]))
        except zlib.error:
            continue
    with closing(sqlite3.connect(f"file:{folder}/whyred.sqlite?mode=ro", uri=True)) as database:
        found += (zlib.decompress(row) for (row,) in database.execute("SELECT deflated FROM log"))
    return b"".join(found)


def test_overrules_and_purges_outlive_a_kill_and_a_rebuild(system):
    server, to = system.server, ("--to", system.server.url, "--project", "p")

    def wait_for_results(project, results):
        wait_for(lambda: counted(server, project) == results, 120, f"{results} of {project}")

    def findings(kind):
        return server.get("findings", project="p", kind=kind)["findings"]

    leak = of_change("7", "leaky", {"t5": f"PermissionError: {SECRET} is wrong"})
    junk = of_change("8", "junk-run", {"t6": "ValueError: junk-message"})
    doomed = of_change("9", "doomed-run", {"t1": "KeyError: doomed-message"}, project="q")
    assert server.post([*troubled_history(), *leak, *junk, *doomed]).status == 202
    wait_for_results("p", (RUNS + 2) * TESTS)
    wait_for_results("q", TESTS)
    [flaky] = wait_for(lambda: findings("host_failing") and findings("test_flaky"))

    why = ("--reason", f"see {SECRET}", "--author", "ada")
    assert "Quarantined ops::t5, until" in whyred("quarantine", "add", "t5", *why, *to)
    assert "finding on ops::t0" in whyred("mute", flaky["id"], *why, "--for", "3d", *to)
    whyred("correct", "leaky", "--test", "t5", "--cause", "fleet", *why, *to)
    whyred("correct", "junk-run", "--test", "t6", "--cause", "host", *why, *to)
    assert "no card '9'" in whyred("reset", "--host", "h3", "--device", "9", *to, status=1)
    whyred("reset", "--host", "h3", *why, *to)
    assert "add --yes" in whyred("purge", *to, status=2)
    whyred("purge", "--text", "-", "--yes", *to, text=SECRET + "\n")
    whyred("purge", "--run", "junk-run", "--yes", *to)
    whyred("purge", "--yes", *to[:2], "--project", "q")
    assert server.get("projects")["projects"] == ["p"]
    assert "its run was purged" in server.post(junk).text
    assert server.post([*leak, *doomed[:3]]).status == 202

    def check():
        wait_for_results("p", (RUNS + 1) * TESTS)
        wait_for_results("q", 3)
        run = server.get("run", project="p", run="leaky")
        [failure] = run["failures"]
        assert (failure["error"], failure["cause"]) == ("PermissionError: *** is wrong", "fleet")
        assert run["gate"]["decision"] == "pass"
        assert server.request("/api/v1/run", project="p", run="junk-run").status == 404
        wait_for(lambda: ["muted" in each for each in findings("test_flaky")] == [True])
        wait_for(lambda: not findings("host_failing"))
        listed = json.loads(whyred("overrules", "--json", *to))
        kinds = ["purge", "purge", "reset", "correction", "mute", "quarantine"]
        assert [each["kind"] for each in listed] == kinds
        assert {each["reason"] for each in listed[2:]} == {"see ***"}

    check()
    if isinstance(system, SingleProcess):
        stored = stored_bytes(server.data)
        assert b"the cache closed the socket" in stored
        for gone in (b"-0451", b"junk-run", b"junk-message"):
            assert gone not in stored
    for change in (system.kill_and_start, system.rebuild):
        change()
        check()
    assert "Quarantined by ada" in whyred("quarantine", "list", *to)
    made = server.get("overrules", project="p", kind="quarantine")["overrules"][0]
    whyred("undo", made["id"], *to)
    assert server.get("run", project="p", run="leaky")["gate"]["decision"] == "rerun"


def test_a_purge_that_a_kill_cut_short_is_finished_at_the_start(tmp_path):
    with Server(tmp_path) as server:
        server.post(of_change("9", "doomed-run", {"t1": "KeyError: doomed-message"}))
        wait_for(lambda: counted(server, "p"))
        server.stop()
        before = (server.data / "whyred.sqlite").read_bytes()
        server.start()
        whyred("purge", "--yes", "--to", server.url)
        server.stop()
        with closing(sqlite3.connect(server.data / "whyred.sqlite")) as database:
            [(name, record)] = database.execute("SELECT * FROM control")
        (server.data / "whyred.sqlite").write_bytes(before)
        with closing(sqlite3.connect(server.data / "whyred.sqlite")) as database, database:
            database.execute("CREATE TABLE control (id TEXT PRIMARY KEY, record BLOB NOT NULL)")
            unfinished = json.dumps(json.loads(record) | {"is_erased": False}).encode()
            database.execute("INSERT INTO control VALUES (?, ?)", (name, unfinished))
        assert b"doomed" in stored_bytes(server.data)
        server.start()
        assert server.get("projects")["projects"] == []
        assert b"doomed" not in stored_bytes(server.data)


def test_the_plugin_excuses_any_error_of_a_test_that_a_person_quarantined(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_a(): raise KeyError('new')")
    with Server(tmp_path / "server") as server:
        to = ("--to", server.url, "--project", "p")
        said = whyred("quarantine", "add", "test_it.py::test_a", "--reason", "known", *to)
        assert "check its spelling" in said
        variables = os.environ | {"WHYRED_URL": server.url, "WHYRED_PROJECT": "p"}
        command = [WHYRED[0], "-m", "pytest", "--whyred-quarantine", "test_it.py"]
        variables["WHYRED_WAIT"] = "60"
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert "1 xfailed" in done.stdout
