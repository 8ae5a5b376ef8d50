"""Causes that people have set, and what those teach about other failures with the same error."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from whyred.control.records import Correction
from whyred.events.finding import Cause, Verdict
from whyred.judge import parameters
from whyred.judge.policy import WORTH_A_RERUN
from whyred.settings.judge import KnownError
from whyred.store.entities import Failure
from whyred.store.results import ResultStore

_RESULTS_READ = 1000
_SUGGESTS: dict[Cause, Literal["host", "fleet", "code"]] = {
    "host": "host",
    "fleet": "fleet",
    "change": "code",
}


class Corrections:
    """`corrections` come oldest first, and the newest that fits counts."""

    def __init__(self, corrections: Sequence[Correction], store: ResultStore) -> None:
        self._store = store
        self._by_run: dict[str, list[Correction]] = defaultdict(list)
        self._by_signature: dict[str, list[Correction]] = defaultdict(list)
        for each in reversed(corrections):
            self._by_run[each.run].append(each)
            for signature in each.signatures:
                self._by_signature[signature].append(each)

    def known_errors(self) -> dict[str, KnownError]:
        """Return by signature what the detectors should take the error to suggest."""
        taught = {}
        for signature, (newest, *_) in self._by_signature.items():
            if suggests := _SUGGESTS.get(newest.cause):
                taught[signature] = KnownError(
                    match=signature,
                    suggests=suggests,
                    probability=parameters.TAUGHT,
                    name=f"what {newest.made.author} saw in run {newest.run}",
                )
        return taught

    def stated(self, failure: Failure) -> Verdict | None:
        """Return the verdict that someone gave this very failure."""
        for each in self._by_run.get(failure.part.run.name, ()):
            if _is_about(each, failure):
                return Verdict(
                    each.cause, f"Set by {each.made.author} ({each.made.reason}).", None, 1
                )
        return None

    def revised(self, failure: Failure, judged: Verdict) -> Verdict:
        """Return the judge's verdict, or the one that a correction of the same error teaches."""
        if not self._by_signature:
            return judged
        for each in self._by_signature.get(failure.error.signature, ()):
            # A machine's error is one whatever the test, unless a finding says otherwise.
            if _is_about(each, failure) or (each.cause in WORTH_A_RERUN and not judged.finding):
                if each.cause == judged.cause or not self._holds(each, failure, judged):
                    return judged
                author, reason = each.made.author, each.made.reason
                sentence = f"{author} gave this error that cause in run {each.run}: {reason}"
                confidence = 0.0 if each.cause == "unknown" else parameters.TAUGHT
                return Verdict(each.cause, sentence, None, confidence)
        return judged

    def _holds(self, correction: Correction, failure: Failure, judged: Verdict) -> bool:
        """Return False where the results since contradict the correction."""
        if correction.cause == "change":
            return not failure.part.mainline
        if correction.cause == "broken":
            return not self._was_fixed(correction, failure)
        if failure.part.mainline:
            return judged.cause != "broken" or correction.cause == "unknown"
        change, signature = failure.part.change_name, failure.error.signature
        alike = [
            each
            for each in failure.test.failures[-_RESULTS_READ:]
            if each.part.change_name == change and each.error.signature == signature
        ]
        places = {each.part.host for each in alike} if correction.cause == "host" else alike
        return judged.cause != "change" or len(places) < 2

    def _was_fixed(self, correction: Correction, failure: Failure) -> bool:
        """Return whether mainline passed the test between the corrected failure and this one."""
        store, test = self._store, failure.test
        if not (known := store.find_test(test.suite, test.name, test.variant)):
            return False
        rows = store.rows_of_test(known, _RESULTS_READ)
        between = rows.passed & (rows.time > correction.failed) & (rows.time < failure.time)
        return any(store.parts[each].mainline for each in rows.part[between].tolist())


def _is_about(correction: Correction, failure: Failure) -> bool:
    test = failure.test
    is_named = (correction.suite, correction.test) == (test.suite, test.name)
    return is_named and correction.variant in (None, test.variant)
