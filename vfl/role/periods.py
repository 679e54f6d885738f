"""The parties agree on which parts of an id name the customer, for the thresholds of a role.

A part is a period if any party's own job and file say so. So a peer can only make customers fewer.
"""

from dataclasses import replace

from vfl.data.rows import Rows, Split
from vfl.errors import InputError
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural

OWN_PARTS = Message[list[int]](
    "own parts",
    TO_GUEST,
    Json(list[Natural]),
    "If ids have several parts, the places of those that it takes for no period.",
    reveals="Which parts of its ids a host takes for a period.",
    is_optional=True,
)
AGREED_PARTS = Message[list[int]](
    "agreed parts",
    TO_HOST,
    Json(list[Natural]),
    "In reply, the places of those that no party takes for a period.",
    reveals="Which parts of the ids the guest or another host takes for a period.",
    is_optional=True,
)
MESSAGES = (OWN_PARTS, AGREED_PARTS)


def _agreed_parts(party: Party, rows: Rows) -> tuple[int, ...]:
    spec = party.job.parties[party.name]
    if len(places := range(len(spec.join or spec.id))) < 2:
        return ()
    parts = list(places if rows.began_by_rows else rows.lasting_parts or places)
    if party.is_guest:
        for host in party.hosts:
            theirs = host.receive(OWN_PARTS)
            parts = [at for at in parts if at in theirs]
        if not parts:
            raise InputError(
                "Each part of the ids is a period to some party, so none names the customer. Give "
                "the columns of `id` the same names at all parties, or write the id as one column.",
                public=True,
            )
        for host in party.hosts:
            host.send(AGREED_PARTS, parts)
    else:
        party.guest.send(OWN_PARTS, parts)
        agreed = party.guest.receive(AGREED_PARTS)
        parts = [at for at in parts if at in agreed]
        party.guest.require(bool(parts) and parts == agreed, AGREED_PARTS)
    return tuple(parts) if len(parts) < len(places) else ()


def agree_on_rows(party: Party, rows: Rows) -> Rows:
    parts = _agreed_parts(party, rows)
    return rows if parts == rows.lasting_parts else replace(rows, lasting_parts=parts)


def agree(party: Party, split: Split) -> Split:
    if (train := agree_on_rows(party, split.train)) is split.train:
        return split
    parts, fold = train.lasting_parts, split.fold
    if fold is not None:
        fold = replace(fold, rows=replace(fold.rows, lasting_parts=parts))
    return Split(train, replace(split.validation, lasting_parts=parts), fold)
