import random

import pytest

from whyred.control.fingerprint import Fingerprint
from whyred.control.records import decode_record
from whyred.events.errors import StoredFormatError


def test_a_fingerprint_masks_what_replacing_would():
    chance = random.Random(1)
    for _ in range(500):
        secret, *rest = ("".join(chance.choices("abé", k=chance.randint(6, 9))) for _ in range(4))
        text = chance.choice(["", secret]).join(chance.choices(["", *rest], k=3))
        assert Fingerprint.of(secret, is_sought=True).masked(text) == text.replace(secret, "***")


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (b'{"v": 2, "kind": "purge"}', "version 2.*upgrade whyred"),
        (b'{"v": 1, "kind": "novel"}', "'novel' record.*upgrade whyred"),
        (b'{"v": 1, "kind": "purge"', "damaged control record"),
    ],
)
def test_a_record_that_cannot_be_read_is_never_passed_over(stored, message):
    with pytest.raises(StoredFormatError, match=f"the folder .*{message}"):
        decode_record(stored, "the folder")


def test_an_optional_record_of_a_later_release_is_passed_over():
    stored = b'{"kind":"note","id":"1","project":"p","v":1,"optional":true}'
    assert decode_record(stored, "the folder") is None
