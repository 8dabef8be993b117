"""The checks. They go by the bank's books and by what each party sent and was told, and hold the ledger to those."""

from collections import Counter, defaultdict

from .fleet import event_key
from .work import limit_of

TWICE = "made twice"
FALSE_OK = "reported ok, but did not land"
MISSING = "landed, but not so recorded"
OVER_LIMIT = "accounts over their limit"
_OPEN_APPROVAL = ("pending", "approved", "unknown")
_ENDINGS = {"reject": "rejected", "cancel": "cancelled"}


def _by(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _same(arguments):
    return tuple(sorted(arguments.items()))


def judge_writes(books, told, calls):
    """For each check, what breaks it. `calls` are the ledger's, or the agents' own log."""
    bookings = [booking.arguments for each in books.values() for booking in each]
    landed = Counter(map(_same, bookings))
    said_ok = Counter(_same(call["arguments"]) for call in calls if call["status"] == "ok")
    unconfirmed = Counter(_same(call["arguments"]) for call in calls if call["status"] == "unconfirmed")
    accounts = _by(bookings, lambda booking: booking["account"])
    return {
        TWICE: [reference for reference, each in books.items() if len(each) > 1],
        FALSE_OK: sorted(
            {reference for reference, word in told.items() if word == "ok" and reference not in books}
            | {dict(write)["reference"] for write in said_ok - landed}
        ),
        MISSING: sorted({dict(write)["reference"] for write in landed - said_ok - unconfirmed}),
        OVER_LIMIT: [name for name, each in accounts.items() if sum(b["amount"] for b in each) > limit_of(name)],
        "refused, but landed": [
            name for name, word in told.items() if word in ("denied", "rejected") and name in books
        ],
        "never got a last word": [reference for reference, word in told.items() if word == "stuck"],
    }


def _was_approved(booking, needed, ballots):
    """By enough people, in one request, with these very arguments, before the bank saw it."""
    votes = [
        ballot
        for ballot in ballots
        if ballot.kind in ("approve", "edit")
        and ballot.accepted is not False
        and ballot.arguments == booking.arguments
        and ballot.at < booking.at
    ]
    stopped = {ballot.approval for ballot in ballots if ballot.kind in _ENDINGS and ballot.accepted}
    requests = _by(votes, lambda vote: vote.approval)
    return any(len({vote.by for vote in each}) >= needed for name, each in requests.items() if name not in stopped)


def judge_approvals(books, ballots, requests, approvals, events):
    """`requests` are those that agents were told of; `approvals` and `events` are the ledger's."""
    stored = {approval["id"]: approval for approval in approvals}
    ballots_on = _by(ballots, lambda ballot: ballot.arguments["reference"])
    held = [booking for each in books.values() for booking in each if booking.arguments["approvers"]]
    resolved = _by([e for e in events if e["type"] == "approval.resolved"], lambda event: event["subject"])
    decided = Counter((event["subject"], event["actor"]) for event in events if event["type"] == "approval.decided")
    accepted = Counter((ballot.approval, ballot.by) for ballot in ballots if ballot.accepted and ballot.by != "ops")
    executed = Counter(_same(each["arguments"]) for each in approvals if each["status"] == "executed")

    def ended_once(approval):
        endings = [event["data"]["status"] for event in resolved[approval["id"]]]
        once = endings in ([approval["status"]], ["unknown", approval["status"]])
        return once and approval["status"] not in _OPEN_APPROVAL

    return {
        "sent without approval": [
            booking.arguments["reference"]
            for booking in held
            if not _was_approved(booking, booking.arguments["approvers"], ballots_on[booking.arguments["reference"]])
        ],
        "landed, but no request says executed": list(Counter(_same(each.arguments) for each in held) - executed),
        "did not end in one state": [approval["id"] for approval in approvals if not ended_once(approval)],
        "request lost": [approval for approval in requests if approval not in stored],
        "decision lost": list(accepted - decided)
        + [
            (ballot.approval, ballot.by)
            for ballot in ballots
            if ballot.accepted
            and ballot.kind in _ENDINGS
            and stored.get(ballot.approval, {}).get("status") != _ENDINGS[ballot.kind]
        ],
    }


def judge_webhooks(events, received):
    due = [event for event in events if event["type"] in ("approval.requested", "approval.resolved", "call.unknown")]
    return {"webhook lost": list({event_key(event["type"], event["data"]) for event in due} - received)}
