import pytest

from tools.stack.network import LOOPBACK, free_port
from whyred.events.errors import UnavailableError, WhyredError
from whyred.kafka.connection import client_options, parse_servers, parse_url
from whyred.kafka.producer import ResultProducer
from whyred.settings import load_settings
from whyred.settings.kafka import Kafka


@pytest.mark.parametrize(
    ("text", "servers"),
    [
        ("one", ["one:9092"]),
        (" one:1, two:2, ", ["one:1", "two:2"]),
        ("kafka://one:1;kafka://two:2/", ["one:1", "two:2"]),
        ("[::1]:9093", ["[::1]:9093"]),
    ],
)
def test_a_list_of_brokers_may_be_spelled_in_the_usual_ways(text, servers):
    assert parse_servers(text) == servers


@pytest.mark.parametrize("text", ["", "one:port", "one:70000", "http://one:1"])
def test_anything_else_is_refused(text):
    with pytest.raises(WhyredError, match="HOST:PORT"):
        parse_servers(text)


def test_a_url_gives_the_prefix_and_any_other_setting():
    url = "kafka://one:1,two/ci?tls=true&sasl=PLAIN&username=me%40example"
    assert parse_url(url, Kafka(partitions=3)) == (
        "one:1,two:9092",
        Kafka(prefix="ci", partitions=3, tls=True, sasl="PLAIN", username="me@example"),
    )


@pytest.mark.parametrize(
    "url", ["kafka://me:hunter2@one:1", "kafka://me:hunter2/x@one", "kafka://one?password=hunter2"]
)
def test_a_password_in_a_url_is_refused_and_not_repeated(url):
    with pytest.raises(WhyredError) as refusal:
        parse_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Kafka(sasl="PLAIN", username="me"), "WHYRED_KAFKA_PASSWORD must hold"),
        (Kafka(ca_file="absent.pem"), "kafka.ca_file: absent.pem: No such file"),
        (Kafka(certificate_file=__file__), "kafka.certificate_file: .*test_connection.py"),
    ],
)
def test_missing_credentials_are_named(settings, message):
    with pytest.raises(WhyredError, match=message):
        client_options("one", settings)


@pytest.mark.parametrize("line", ['prefix = "a b"', 'sasl = "PLAIN"', 'key_file = "k"'])
def test_settings_that_cannot_work_are_refused_by_key(tmp_path, line):
    (tmp_path / "settings.toml").write_text(f"[kafka]\n{line}")
    with pytest.raises(WhyredError, match=f"kafka.*{line.split()[0]}"):
        load_settings(tmp_path / "settings.toml")


async def test_a_broker_that_is_not_there_is_named():
    servers = f"{LOOPBACK}:{free_port()}"
    with pytest.raises(UnavailableError, match=f"{servers}: connection refused"):
        await ResultProducer(servers).start()
