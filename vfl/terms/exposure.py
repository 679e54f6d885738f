"""`max_exposure`: a host attacks all that it has told a guest, before it tells more.

It holds the scores against its present file. The parts of a score that `disclose` adds are spared
with that score, and so are HeteroLR's first rough scores, but all of them are in the attack. The
same model's score of a changed row is measured anew, and still counts as the same score. The sums
of a host's bins are equations about its rows too, so their number is limited as well.

The figure is a lower bound. It leaves out a group of under 40 customers among many others, and one
so rare in a very large run that the sample has under 40 of it, unless the scores are linear. It
knows nothing of runs from before the ledger began, and counts each guest apart, under its name in
the host's job.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Rows
from vfl.errors import RefusalError
from vfl.events import Log
from vfl.exposure.evidence import MIN_ROWS_TO_ATTACK, Figures, Told, median_of
from vfl.exposure.total import FEWEST_CUSTOMERS, higher_of, of_most_told
from vfl.job.schema import Job
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
from vfl.terms.limits import CUSTOMERS_FOR_A_VECTOR, SPARED_ROUGH_SCORES, Limits
from vfl.terms.samples import Hashes, Sample, Versions
from vfl.terms.told import History, Matrix, Numbers, Release, Sums

# It takes the places of some rows, which are numbered through all sets.
Telling: TypeAlias = Callable[[Positions], Told]
# No attack looks at more about a customer. Without a limit, a run keeps no more than the second.
_MOST_NUMBERS, _MOST_OF_A_RUN = 1000, 600
# What the name of a rough number starts with.
_ROUGH = "rough "


class _Set(NamedTuple):
    """Some rows that a run tells about, and those of their sample with their places."""

    whole: Rows
    rows: Rows
    sample: Sample
    places: Positions


class _File(NamedTuple):
    """The sampled rows of all sets that come from one of the host's files."""

    rows: Rows
    hashes: Hashes
    versions: Versions
    weights: Floats
    # For each of those sets, where its sample stands here.
    places: dict[Sample, Positions]


def _by_file(sets: Sequence[_Set]) -> Iterator[_File]:
    while sets:
        first = sets[0].rows
        own = [each for each in sets if each.rows.is_of_the_file_of(first)]
        sets = [each for each in sets if not each.rows.is_of_the_file_of(first)]
        hashes = np.concatenate([each.sample.hashes for each in own])
        versions = np.concatenate([each.sample.versions for each in own])
        # With `join`, one row of the file can be in both sets.
        _, firsts, places = np.unique(hashes ^ versions, return_index=True, return_inverse=True)
        rows = Rows.chained([each.rows for each in own]).take(firsts)
        weights = np.concatenate([each.sample.weights for each in own])[firsts]
        by_set = np.split(places, np.cumsum([len(each.rows) for each in own]))
        samples = {each.sample: at for each, at in zip(own, by_set, strict=False)}
        yield _File(rows, hashes[firsts], versions[firsts], weights, samples)


def _with_weights_of(news: dict[Sample, Bits], file: _File) -> _File:
    """The other rows weigh 0."""
    is_news = np.zeros(len(file.weights), bool)
    for sample, places in file.places.items():
        is_news[places] |= news.get(sample, False)
    return file._replace(weights=file.weights * is_news)


def _named_by_values(sample: Sample, values: Floats, is_rough: bool) -> list[str]:
    """For numbers of no stored model. A repeat of them gets the same names."""
    lowest = values[: sample.lowest].astype(np.float64)
    hashes = (hashlib.sha256(sample.name.encode() + each.tobytes()) for each in lowest.T)
    return [_ROUGH * is_rough + each.hexdigest() for each in hashes]


def _score_of(name: str) -> str:
    return name.partition("/")[0]


def _are_spared(matrix: Matrix, most_scores: int) -> Bits:
    """For each row, whether all that it has been told is."""
    scores: dict[str, Bits] = {}
    for name, has in zip(matrix.names, ~np.isnan(matrix.values.T), strict=True):
        scores[_score_of(name)] = scores.get(_score_of(name), False) | has
    exact, rough = np.zeros((2, len(matrix.values)), np.intp)
    for name, has in scores.items():
        (rough if name.startswith(_ROUGH) else exact)[has] += 1
    return np.asarray((exact <= most_scores) & (rough <= SPARED_ROUGH_SCORES * bool(most_scores)))


class Exposures:
    """Of one run."""

    def __init__(self, job: Job, name: str, log: Log, recording: Recording) -> None:
        self._name, self._guest, self._log, self._recording = name, job.guest, log, recording
        limits = Limits(job.parties[name])
        self.limit, self._spared = limits.max_exposure, limits.spared_scores
        self._history = History(recording.ledger, job.guest)
        # The host's own, where a run agrees on others. A guest could else rename the customers.
        self.lasting_parts: tuple[int, ...] | None = None
        # The sets of the latest call, by their identity.
        self._sets: dict[int, _Set] = {}
        self._pending, self._calls, self._numbers = Release(), 0, 0
        # The files of the latest news, with the weights of those rows that no attack has counted.
        self._unmeasured: list[_File] = []
        with self._held():
            self._has_past = bool(self._history.past.numbers)

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._recording.ledger.held():
            self._history.catch_up()
            yield

    def _sampled(self, rows: Rows) -> _Set:
        if id(rows) not in self._sets:
            self._sets = dict(list(self._sets.items())[-1:])
            parts = rows.lasting_parts if self.lasting_parts is None else self.lasting_parts
            sample, places = self._history.draw_sample(own := replace(rows, lasting_parts=parts))
            self._sets[id(rows)] = _Set(rows, own.take(places), sample, places)
        return self._sets[id(rows)]

    def tell(self, sets: Sequence[Rows], telling: Telling, is_rough: bool) -> None:
        if not any(sets) or (self.limit is None and self._numbers >= _MOST_OF_A_RUN):
            return
        with self._held():
            sampled, release, news = [], Release(), {}
            for rows, start in zip(sets, accumulate(map(len, sets), initial=0), strict=False):
                if len(rows):
                    sampled.append(own := self._sampled(rows))
                    values, names = telling(start + own.places)
                    names = [*names] or _named_by_values(own.sample, values, is_rough)
                    told = Numbers(own.sample, values, names)
                    if (is_news := self._history.is_news(told)).any():
                        release.numbers.append(told)
                        news[own.sample] = is_news
            if not release.numbers:
                return
            files = list(_by_file(sampled))
            self._unmeasured = [_with_weights_of(news, file) for file in files]
            if self.limit is not None and (figures := self._judge(files, release, news)):
                release.total = higher_of(self._history.past.total, figures)
            self._numbers += len(release.numbers[0].names)
            self._record(release)

    def _was_measured(self, release: Release, matrices: list[Matrix]) -> bool:
        """Whether these customers only get scores that others have had together before."""
        names = {name for told in release.numbers for name in told.names}
        known = {name for told in self._history.past.numbers for name in told.names}
        # The default spares a score's parts with it.
        judged = set(map(_score_of, names)) if self._spared else names
        return judged <= known and all(names.issuperset(each.names) for each in matrices)

    def _judge(
        self, files: list[_File], release: Release, news: dict[Sample, Bits]
    ) -> Figures | None:
        """Raises unless the release may leave. Returns the figures, if it has had to attack."""
        matrices = [
            self._history.matrix(file.hashes, file.versions, release.numbers) for file in files
        ]
        counting = [~_are_spared(matrix, self._spared) for matrix in matrices]
        by_set = [
            (counts[places], news[sample])
            for file, counts in zip(files, counting, strict=True)
            for sample, places in file.places.items()
            if sample in news
        ]
        if not any((counts & is_news).any() for counts, is_news in by_set):
            return None
        # A few customers who come back among many new ones are no reason to refuse.
        is_most_of_a_set = any(2 * counts.sum() > len(counts) for counts, _ in by_set)
        customers = np.concatenate(
            [file.hashes[at] for file, at in zip(files, counting, strict=True)]
        )
        if is_most_of_a_set and len(np.unique(customers)) < MIN_ROWS_TO_ATTACK:
            if self._was_measured(release, matrices):
                return None
            raise self._refusal(
                f"its exposure cannot be measured on under {MIN_ROWS_TO_ATTACK} customers",
                "Bring more customers, or others",
            )
        if any(len(matrix.names) > _MOST_NUMBERS for matrix in matrices):
            raise self._refusal(
                f"its exposure cannot be measured from over {_MOST_NUMBERS:,} scores",
                "Bring other customers",
            )
        figures = None
        for file, matrix, counts in zip(files, matrices, counting, strict=True):
            figures = higher_of(
                figures, of_most_told(file.rows, matrix.values, file.weights * counts)
            )
        assert self.limit is not None
        if (figure := median_of(figures or {})) is not None and figure > self.limit:
            self._log.note(
                f"With this answer, {self._guest} could estimate its median column with an R² of "
                f"{figure:.2f}."
            )
            self._recording.add(Facts(exposure={"refused": figure}))
            raise self._refusal(
                f"with all that it has told {self._guest} before, this would show too much of its "
                "columns",
                "Go on with the models that it has, bring other customers",
            )
        self._unmeasured = [
            file._replace(weights=file.weights * ~counts)
            for file, counts in zip(self._unmeasured, counting, strict=True)
        ]
        return figures

    def _refusal(self, cause: str, cure: str) -> RefusalError:
        return RefusalError(
            f"{self._name} refuses to tell more, since its `max_exposure` is {self.limit:g}, and "
            f"{cause}. {cure}, or ask {self._name} for a higher limit. A limit of 1 is none."
        )

    def add_sums(self, rows: Rows, vectors: int, token: str | None) -> None:
        with self._held():
            sample, past = self._sampled(rows).sample, self._history.past.sums
            if any((each.token, each.sample.name) == (token, sample.name) for each in past):
                return
            if self.limit is not None:
                load = self._history.vectors_for_a_customer(sample) + vectors / sample.customers
                if round(load * CUSTOMERS_FOR_A_VECTOR, 9) > 1:
                    raise self._refusal(
                        f"it sums only one encrypted vector for every {CUSTOMERS_FOR_A_VECTOR} "
                        "customers, over all runs on the same ones",
                        "Bring more customers, or others",
                    )
            self._record(Release(sums=[Sums(sample, vectors, token or secrets.token_hex(16))]))

    def _record(self, release: Release) -> None:
        """Where nothing is limited, a run of thousands of answers writes ever more rarely."""
        pending, self._calls = self._pending, self._calls + 1
        pending.numbers += release.numbers
        pending.sums += release.sums
        pending.total = release.total
        if self.limit is not None or self._calls.bit_count() == 1:
            self.flush()

    def flush(self) -> None:
        with self._held():
            pending, self._pending = self._pending, Release()
            if pending.numbers or pending.sums or pending.total:
                figure = median_of(pending.total or {})
                facts = Facts(
                    guest=self._guest,
                    told=[self._history.write(pending)],
                    exposure=None if figure is None else {"total": figure},
                )
                self._recording.add(facts)

    def total(self, of_this_run: Figures) -> Figures | None:
        """The highest that it has measured for any group of customers, in any run so far."""
        with self._held():
            self.flush()
            past = self._history.past.total
            figures = higher_of(past, of_this_run)
            is_known = not self._has_past and median_of(of_this_run) is not None
            for file in () if is_known else self._unmeasured:
                if file.weights.sum() >= FEWEST_CUSTOMERS:
                    told = self._history.matrix(file.hashes, file.versions).values
                    found = of_most_told(file.rows, told[:, -_MOST_NUMBERS:], file.weights)
                    figures = higher_of(figures, found)
            if figures is not past:
                self._pending.total = figures
                self.flush()
            return figures
