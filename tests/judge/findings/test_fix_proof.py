import math
import random
from fractions import Fraction

import pytest

from whyred.judge.findings.fix_proof import clean_runs_needed, fix_proof


@pytest.mark.parametrize(("failures", "runs"), [(1, 1), (1, 50), (3, 40), (20, 100), (9, 9)])
def test_it_is_the_least_number_that_leaves_a_chance_of_one_in_twenty(failures, runs):
    def luck(clean):
        return Fraction(math.comb(runs, failures), math.comb(runs + clean, failures))

    needed = clean_runs_needed(failures, runs)
    assert luck(needed) <= Fraction(1, 20) < luck(needed - 1)


def test_a_well_known_rate_needs_what_the_plain_formula_says():
    assert clean_runs_needed(10_000, 100_000) == math.ceil(math.log(0.05) / math.log(0.9))


def test_an_unfixed_test_is_seldom_proven_fixed():
    chance, proven, tests = random.Random(1), 0, 4000
    for _ in range(tests):
        failed = [run for run in range(1, 201) if chance.random() < 0.05] or [200]
        proven += fix_proof(len(failed), failed[-1], 200 - failed[-1])["proven"]
    assert 0.03 < proven / tests < 0.06


def test_it_says_how_many_there_have_been():
    assert fix_proof(20, 100, 6) == {
        "clean_runs": 6,
        "clean_runs_needed": 15,
        "proven": False,
        "confidence": 0.95,
    }
