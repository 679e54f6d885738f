"""From a request's body to its reply."""

import asyncio
import json
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Columns, Rows
from vfl.data.target import objective_of
from vfl.drift.doubts import MOST_ROWS, Doubt, Doubts
from vfl.errors import listing
from vfl.events import Log
from vfl.job.schema import Job
from vfl.model.parts import ModelPart
from vfl.report.scores import score_table, score_titles
from vfl.role.answers import Scored, Scorer
from vfl.run.unmatched import FEDERATED, GUEST_ONLY, fallback_of
from vfl.serving.guest.applicants import Applicants, Reader
from vfl.serving.guest.exclusion import Exclusion
from vfl.serving.guest.metrics import Metrics, ModelFigures
from vfl.serving.guest.partner import AbsentError, Cause
from vfl.serving.guest.partners import Found, Partners
from vfl.serving.guest.snapshots import Snapshot, has_changed
from vfl.serving.http.body import RequestError, parse
from vfl.serving.tasks import FEW_ROWS, work_on
from vfl_datasets.ids import display


class _Reply(NamedTuple):
    text: bytes
    # By model, of the shape (rows, classes).
    scores: dict[str, Floats]


class _Begun:
    """What one model makes of some applicants without the hosts' answers."""

    def __init__(self, scorer: Scorer, doubts: Doubts, columns: Columns, count: int) -> None:
        rows = Rows.at_hand(columns, count)
        self.finish = scorer.begin(rows) if count <= FEW_ROWS else partial(scorer.score, rows)
        self.doubts = doubts.first_gaps(columns) + doubts.far_numbers(columns)


class Scoring:
    def __init__(
        self, job: Job, part: ModelPart, partners: Partners, metrics: Metrics, log: Log
    ) -> None:
        assert part.target is not None
        self._job, self._partners, self._objective = job, partners, objective_of(part.target)
        self._reader, self._why_no_reasons = (
            Reader(job.parties[part.party], part),
            part.model.why_no_reasons(),
        )
        self._exclusion = Exclusion(job.parties[part.party], log.warn)
        self._fallback = fallback_of(job, part)
        self._doubts = {
            model: Doubts(each.baseline())
            for model, each in ((FEDERATED, part), (GUEST_ONLY, self._fallback))
            if each is not None
        }
        self.has_fallback, self._run = self._fallback is not None, part.run
        self._metrics, self.figures = metrics, ModelFigures(part, self._fallback, partners)
        self._titles = score_titles(self._objective)
        no_rows = np.empty((0, self._objective.outputs))
        self._unscored = dict.fromkeys(score_table(self._objective, no_rows, job.scorecard))

    async def reply_to(self, body: bytes, size: int) -> bytes:
        applicants, is_excluded, reasons = await work_on(size, self._read, body)
        if applicants is None:
            return self._encode([], [])
        snapshot, rows = self._partners.snapshots.current, len(applicants.ids)
        ahead: list[_Begun] = []
        if rows <= FEW_ROWS and (scorer := snapshot.federated) is not None:
            begin = partial(_Begun, scorer, self._doubts[FEDERATED], applicants.columns, rows)
            # Most applicants match, so it begins with all while the hosts work.
            asyncio.get_running_loop().call_later(0, lambda: ahead.append(begin()))
        found, cause = await self._partners.look_up(snapshot, applicants.customers), None
        if isinstance(found, AbsentError):
            if self._fallback is None:
                raise RequestError(f"{found}. Try again later.", status=503)
            applicants.warnings.append(f"{found}, so the guest's own model answered.")
            cause = found.cause
            found = Found(np.zeros(rows, bool), {})
        else:
            changed = (host for host, table in snapshot.tables.items() if table.header.has_changed)
            applicants.warnings.extend(map(has_changed, changed))
        reply = await work_on(
            rows, self._score, snapshot, applicants, ahead, found, is_excluded, reasons
        )
        # Counting can wait until the reply is on its way.
        asyncio.get_running_loop().call_soon(self._count, applicants, reply, cause)
        return reply.text

    def _count(self, applicants: Applicants, reply: _Reply, cause: Cause | None) -> None:
        matched = len(reply.scores.get(FEDERATED, ()))
        self._metrics.count_rows(applicants.unknown, matched, len(applicants.ids) - matched)
        if GUEST_ONLY in reply.scores:
            self._metrics.count_fallbacks(cause, len(reply.scores[GUEST_ONLY]))
        for model, scores in reply.scores.items():
            self.figures.note_scores(model, scores)

    def _read(self, body: bytes) -> tuple[Applicants | None, Bits, int]:
        """An excluded row gets no customer, so that no host is asked about it."""
        rows, reasons = parse(body)
        if reasons and self._why_no_reasons:
            raise RequestError(self._why_no_reasons, "reasons")
        is_excluded = np.zeros(len(rows), bool)
        if not rows:
            return None, is_excluded, reasons
        applicants = self._reader.read(rows)
        customers, warnings = applicants.customers, applicants.warnings
        if unusable := [at for at, each in enumerate(customers) if not each]:
            problem = "the id is blank or cannot be parsed, so no host was asked."
            warnings.append(_about(unusable, problem))
        if excluded := self._exclusion.among(customers):
            warnings.append(_about(excluded, "`exclude` lists the id, so it has no score."))
            is_excluded[excluded] = True
            for at in excluded:
                customers[at] = ""
        return applicants, is_excluded, reasons

    def _score(
        self,
        snapshot: Snapshot,
        applicants: Applicants,
        ahead: list[_Begun],
        found: Found,
        is_excluded: Bits,
        reasons: int,
    ) -> _Reply:
        unscored = {"model": None, **self._unscored, **({"reasons": None} if reasons else {})}
        rows = [
            {"id": display(each), "matched": is_matched, **unscored}
            for each, is_matched in zip(applicants.ids, found.is_matched.tolist(), strict=True)
        ]
        scores, doubts, told = {}, list(applicants.doubts), list(applicants.warnings)
        for model, scorer, among, answers in (
            (FEDERATED, snapshot.federated, found.is_matched.nonzero()[0], found.answers),
            (GUEST_ONLY, snapshot.alone, (~found.is_matched & ~is_excluded).nonzero()[0], {}),
        ):
            if scorer is not None and len(among):
                if ahead and model == FEDERATED and len(among) == len(rows):
                    [own] = ahead
                else:
                    columns = {name: each[among] for name, each in applicants.columns.items()}
                    own = _Begun(scorer, self._doubts[model], columns, len(among))
                scored, odd = own.finish(answers, reasons > 0), own.doubts
                if applicants.offsets is not None:
                    scored = scored.with_offsets(applicants.offsets[among])
                    odd += self._doubts[model].odd_offsets(applicants.offsets[among, 0])
                doubts += [each._replace(rows=among[each.rows]) for each in odd]
                for host, answered in answers.items():
                    if len(gaps := among[scorer.first_gaps(host, answered)]):
                        told.append(_gaps_of_a_host(host, gaps))
                scores[model] = self._fill(rows, among, model, scored, snapshot, reasons)
        return _Reply(self._encode(rows, told + _in_words(doubts)), scores)

    def _encode(self, rows: list[dict[str, Any]], told: list[str]) -> bytes:
        warnings = {"warnings": told} if told else {}
        return _ENCODER.encode({"model_id": self._run, "rows": rows, **warnings}).encode()

    def _fill(
        self,
        rows: list[dict[str, Any]],
        among: Positions,
        model: str,
        scored: Scored,
        snapshot: Snapshot,
        reasons: int,
    ) -> Floats:
        """Returns the scores."""
        table = score_table(self._objective, scored.margins, self._job.scorecard)
        cells = {title: column.tolist() for title, column in table.items()}
        if scored.contributions is not None:
            titles = snapshot.players.reasons(scored.contributions, reasons).tolist()
            cells["reasons"] = [list(filter(None, own)) for own in titles]
        for at, own in zip(among.tolist(), zip(*cells.values(), strict=True), strict=True):
            rows[at].update(zip(cells, own, strict=True), model=model)
        return np.array([table[title] for title in self._titles]).T


def _about(rows: list[int], problem: str) -> str:
    names = listing([f"row {at}" for at in rows], MOST_ROWS + 1)
    return f"The request, {names}: {problem}"


def _gaps_of_a_host(host: str, rows: Positions) -> str:
    problem = f"{host} lacks a value that was never missing in training, so it counts as neutral."
    return _about(rows.tolist(), problem)


def _in_words(doubts: list[Doubt]) -> list[str]:
    """A value gets only the first of them."""
    texts, told = [], dict[str, list[int]]()
    for doubt in doubts:
        earlier = told.setdefault(doubt.column, [])
        if len(rows := np.setdiff1d(doubt.rows, earlier)):
            texts.append("The request, " + doubt._replace(rows=rows).text("row {}".format))
            earlier += rows.tolist()
    return texts


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
