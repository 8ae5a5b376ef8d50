"""Every client, over TLS and SASL, with no more than the access that docs/kafka.md lists."""

import asyncio
import json
import logging
import re
import shlex
import subprocess
import time

import pytest

from tests.cluster.results import result
from tests.support.cluster import Cluster, wait_for_count
from tests.support.programs import skipping_if_missing
from tests.support.shared import ROOT
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from tools.stack.identity import IdentityProvider, make_token
from tools.stack.kafka_secure import SecureKafka, make_certificate
from whyred.cluster.dead_letters import replay_dead_letters
from whyred.cluster.rebuild import rebuild
from whyred.events.errors import WhyredError
from whyred.kafka.admin import administering
from whyred.kafka.producer import ResultProducer
from whyred.settings.kafka import Kafka, OAuth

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
    before = len(administrator.read("whyred-results"))
    runner.send([result()])
    assert len(administrator.read("whyred-results")) == before + 1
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


def test_every_client_goes_on_as_its_tokens_expire(tmp_path, secure, monkeypatch):
    certificate, key = make_certificate(tmp_path / "provider", "provider")
    with IdentityProvider(seconds=10, tls=(certificate, key)) as provider:
        monkeypatch.setenv("WHYRED_KAFKA_CLIENT_SECRET", provider.secret)
        oauth = f"""[kafka.oauth]
            token_url = "{provider.url}"
            client_id = "whyred"
            ca_file = "{certificate}"
            extensions = {{ logicalCluster = "lkc-1" }}
        """
        access = {"sasl": "OAUTHBEARER", "ca_file": str(secure.ca_file), "partitions": 1}
        with Cluster(tmp_path, secure.sasl_servers, "whyred-oidc", oauth, **access) as cluster:
            server, worker = cluster.serve(), cluster.worker()
            sent, enough = [], len(provider.issued) + 4

            def send_one_more():
                sent.append(result(run=str(len(sent))))
                assert server.post(sent[-1:]).status == 202
                wait_for_count(server, "p", len(sent))
                return len(provider.issued) >= enough

            wait_for(send_one_more, 120, "several rounds of tokens")
            assert worker.stop() == 0
            asyncio.run(rebuild(secure.sasl_servers, cluster.settings))
            output = worker.output() + server.output()
    assert not [secret for secret in (provider.secret, *provider.issued) if secret in output]


@pytest.mark.parametrize("source", ["variable", "file", "function"])
def test_a_runner_gets_in_with_a_token(tmp_path, secure, monkeypatch, source):
    administrator = Cluster(tmp_path, secure.servers, "whyred", partitions=1)
    administrator.create_topics()
    if source == "variable":
        monkeypatch.setenv("WHYRED_KAFKA_TOKEN", make_token("runner"))
    else:
        (tmp_path / "token").write_text(make_token("runner"))
        line = {
            "file": f'token_file = "{tmp_path / "token"}"',
            "function": 'function = "tools.stack.identity:make_token"\narguments = ["runner"]',
        }[source]
        (tmp_path / "own.toml").write_text(f'kafka.sasl = "OAUTHBEARER"\n[kafka.oauth]\n{line}')
        monkeypatch.setenv("WHYRED_SETTINGS", str(tmp_path / "own.toml"))
    events = tmp_path / "events.ndjson"
    events.write_text(json.dumps(result(run=f"by-{source}")))
    url = f"kafka://{secure.sasl_servers}/whyred?sasl=OAUTHBEARER&ca_file={secure.ca_file}"
    subprocess.run([*WHYRED, "send", events, "--to", url], cwd=ROOT, check=True)
    assert f"by-{source}".encode() in administrator.read("whyred-results")[-1].value


async def test_a_token_that_is_refused_or_not_to_be_had_is_named(secure, monkeypatch):
    access = {"sasl": "OAUTHBEARER", "ca_file": str(secure.ca_file)}
    monkeypatch.setenv("WHYRED_KAFKA_TOKEN", make_token("whyred", seconds=-60))
    assert "refused the token: invalid_token" in await refusal(secure.sasl_servers, **access)
    monkeypatch.setenv("WHYRED_KAFKA_CLIENT_SECRET", "wrong")
    with IdentityProvider() as provider:
        oauth = OAuth(token_url=provider.url, client_id="whyred")
        assert "401 (invalid_client)" in await refusal(secure.sasl_servers, oauth=oauth, **access)


@pytest.mark.parametrize(
    "login", [{"sasl": "OAUTHBEARER"}, {"sasl": "PLAIN", "username": "whyred"}]
)
async def test_the_debug_log_holds_no_login(secure, monkeypatch, caplog, login):
    monkeypatch.setenv("WHYRED_KAFKA_TOKEN", token := make_token("whyred"))
    caplog.set_level(logging.DEBUG)
    async with administering(secure.sasl_servers, Kafka(ca_file=str(secure.ca_file), **login)):
        pass
    assert "SaslHandShakeRequest" in caplog.text
    assert token[:40] not in caplog.text
    assert secure.password not in caplog.text


async def test_no_request_fails_when_a_login_has_expired(secure, monkeypatch):
    with IdentityProvider(seconds=3) as provider:
        monkeypatch.setenv("WHYRED_KAFKA_CLIENT_SECRET", provider.secret)
        oauth = OAuth(token_url=provider.url, client_id="whyred")
        settings = Kafka(sasl="OAUTHBEARER", ca_file=str(secure.ca_file), oauth=oauth)
        async with administering(secure.sasl_servers, settings) as admin:
            assert await admin.brokers() == 1
            expired = time.time() + provider.seconds + 0.1
            await asyncio.to_thread(wait_for, lambda: time.time() > expired)
            assert await admin.brokers() == 1


def test_all_else_works_for_a_user_who_may_not_have_the_control_topic(tmp_path, secure):
    secure.allow("--deny-principal", "User:whyred", "--topic", "whyred-old-control")
    access = {"sasl": "PLAIN", "username": "whyred", "ca_file": str(secure.ca_file)}
    with Cluster(tmp_path, secure.sasl_servers, "whyred-old", partitions=1, **access) as cluster:
        server, worker = cluster.serve(), cluster.worker()
        assert server.post([result()]).status == 202
        wait_for_count(server, "p", 1)
        assert "nothing can be overruled or purged" in worker.output()
        command = [*WHYRED, "quarantine", "add", "t", "--reason", "known", "--to", server.url]
        refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "there is no topic whyred-old-control" in refused.stderr
