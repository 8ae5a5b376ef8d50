"""Every client, over TLS and SASL, with no more than the access that docs/kafka.md lists."""

import asyncio
import re
import shlex

import pytest

from tests.cluster.results import result
from tests.support.cluster import Cluster, wait_for_count
from tests.support.programs import skipping_if_missing
from tests.support.shared import ROOT
from tests.support.waiting import wait_for
from tools.stack.kafka_secure import SecureKafka, make_certificate
from whyred.cluster.dead_letters import replay_dead_letters
from whyred.cluster.rebuild import rebuild
from whyred.events.errors import WhyredError
from whyred.kafka.producer import ResultProducer
from whyred.settings.kafka import Kafka

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with skipping_if_missing():
        kafka = SecureKafka(tmp_path_factory.mktemp("kafka"))
    manual = (ROOT / "docs/kafka.md").read_text().replace("\\\n", "")
    with kafka:
        for arguments in re.findall(r"kafka-acls.sh .*? --add (.*)", manual):
            kafka.allow(*shlex.split(arguments))
        yield kafka


@pytest.fixture(autouse=True)
def _password(secure, monkeypatch):
    monkeypatch.setenv("WHYRED_KAFKA_PASSWORD", secure.password)


@pytest.mark.parametrize("login", ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "certificate"])
def test_every_client_gets_in(tmp_path, secure, login):
    servers, access = secure.sasl_servers, {"sasl": login, "username": "whyred"}
    if login == "certificate":
        files = {"certificate_file": secure.certificate_file, "key_file": secure.key_file}
        servers, access = secure.mutual_servers, {key: str(path) for key, path in files.items()}
    access |= {"ca_file": str(secure.ca_file), "partitions": 1}
    with Cluster(tmp_path, servers, f"whyred-{login}", **access) as cluster:
        server, worker = cluster.serve(), cluster.worker()
        assert server.post([result()]).status == 202
        cluster.append(cluster.topics.results, 0, [(None, b"not json")])
        wait_for_count(server, "p", 1)
        wait_for(lambda: worker.metric("whyred_dead_letters_total"))
        assert worker.stop() == 0
        assert asyncio.run(replay_dead_letters(servers, cluster.settings)) == (0, 1)
        asyncio.run(rebuild(servers, cluster.settings))
        assert secure.password not in worker.output() + server.output()


def test_a_runner_may_send_results_and_nothing_else(tmp_path, secure):
    administrator = Cluster(tmp_path, secure.servers, "whyred", partitions=1)
    administrator.create_topics()
    access = {"sasl": "SCRAM-SHA-512", "username": "runner", "ca_file": str(secure.ca_file)}
    runner = Cluster(tmp_path, secure.sasl_servers, "whyred", **access)
    runner.send([result()])
    assert len(administrator.read("whyred-results")) == 1
    with pytest.raises(WhyredError, match=r"refuses to describe the topic whyred-.*Authorization"):
        runner.create_topics()


async def refusal(servers, **settings):
    with pytest.raises(WhyredError) as refused:
        await ResultProducer(servers, Kafka(**settings)).start()
    return str(refused.value)


async def test_each_way_of_not_getting_in_is_named(tmp_path, secure, monkeypatch):
    trust, login = {"ca_file": str(secure.ca_file)}, {"sasl": "PLAIN", "username": "whyred"}
    stranger = str(make_certificate(tmp_path / "stranger", "stranger")[0])
    assert "certificate verify failed" in await refusal(secure.sasl_servers, tls=True, **login)
    assert "verify failed" in await refusal(secure.sasl_servers, ca_file=stranger, **login)
    assert "check `tls`" in await refusal(secure.sasl_servers, **login)
    assert "check `tls`" in await refusal(secure.sasl_servers, **trust)
    assert "certificate" in await refusal(secure.mutual_servers, **trust)
    monkeypatch.setenv("WHYRED_KAFKA_PASSWORD", "wrong")
    assert "Authentication failed" in await refusal(secure.sasl_servers, **trust, **login)
