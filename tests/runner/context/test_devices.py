import pytest

from whyred.runner.context.devices import visible_devices


@pytest.mark.parametrize(
    ("variables", "cards"),
    [
        ("", ""),
        ("CUDA=4", "4"),
        ("CUDA=5,2", "5 2"),
        ("CUDA=", ""),
        ("CUDA=-1", ""),
        ("CUDA=1,-1,2", "1"),
        ("CUDA=GPU-8f6d", "GPU-8f6d"),
        ("NVIDIA=all", ""),
        ("NVIDIA=all CUDA=3", "3"),
        ("NVIDIA=4,5", "4 5"),
        ("NVIDIA=4 CUDA=0", "4"),
        ("NVIDIA=10,6 CUDA=1", "10"),
        ("NVIDIA=GPU-8f6d CUDA=0", "GPU-8f6d"),
        ("NVIDIA=GPU-8f6d,GPU-11aa CUDA=GPU-11aa", "GPU-11aa"),
        # The container's numbering cannot be undone.
        ("NVIDIA=GPU-8f6d,GPU-11aa CUDA=0", ""),
        ("NVIDIA=void CUDA=0", ""),
        ("NVIDIA=4,5 CUDA=2", ""),
        ("ASCEND_RT=6", "6"),
        ("ASCEND=4-7 ASCEND_RT=1,2", "5 6"),
        ("ASCEND_RT=6 CUDA=", "6"),
        ("HIP=3", "3"),
        ("ROCR=7,2 HIP=0", "7"),
        ("ROCR=7,2 CUDA=1", "2"),
        ("HIP= CUDA=3", "3"),
    ],
)
def test_the_physical_cards(variables, cards):
    pairs = (pair.split("=") for pair in variables.split())
    environ = {f"{name}_VISIBLE_DEVICES": value for name, value in pairs}
    assert visible_devices(environ) == tuple(cards.split())


def test_cards_that_are_stated_beat_those_detected():
    assert visible_devices({"WHYRED_DEVICES": "2, 3", "CUDA_VISIBLE_DEVICES": "0"}) == ("2", "3")
