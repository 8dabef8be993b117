"""Sessions: a random cookie, and a row in the ledger that says whose it is."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

from fastapi import Request, Response

from ...approvals.principals import Principal
from ...ledger import sessions
from ...ledger.sessions import StoredSession
from ...ledger.transaction import Transaction
from ...postconditions.jsontext import JsonObject
from ..access import Access, seal_of
from ..api.common import runtime_of
from .rendering import root_of

COOKIE = "stategate_session"
LIFETIME = 12 * 3600


@dataclass(frozen=True)
class Session:
    principal: Principal
    # Each form carries this. It follows from the cookie, so every replica agrees on it.
    csrf: str


def may_sign_in(principal: Principal) -> bool:
    return not principal.roles.isdisjoint(("approver", "operator"))


def _derived(cookie: str, purpose: str) -> str:
    return hmac.new(cookie.encode(), purpose.encode(), hashlib.sha256).hexdigest()


def _as_stored(principal: Principal) -> JsonObject:
    workflows = None if principal.workflows is None else sorted(principal.workflows)
    return principal.as_variable() | {"roles": sorted(principal.roles), "workflows": workflows}


def _from_stored(stored: JsonObject) -> Principal:
    workflows = None if stored["workflows"] is None else frozenset[str](stored["workflows"])
    return Principal(stored["name"], frozenset(stored["roles"]), frozenset(stored["groups"]), workflows)


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    public_url: str = request.app.state.runtime.policy.public_url or ""
    schemes = (request.url.scheme, public_url, request.headers.get("x-forwarded-proto", ""))
    secure = any(scheme.lower().startswith("https") for scheme in schemes)
    # Lax, so that a link in a chat or an email opens signed in.
    response.set_cookie(COOKIE, value, seconds, path=root_of(request), secure=secure, httponly=True, samesite="lax")


async def begin(request: Request, response: Response, who: str | Principal) -> None:
    """`who` is a token, whose rights are looked up at each request, or a person whose rights are kept as given."""
    cookie, earlier = secrets.token_urlsafe(32), request.cookies.get(COOKIE)
    seal, principal = (seal_of(who, cookie), None) if isinstance(who, str) else (None, _as_stored(who))

    def store(tx: Transaction) -> None:
        if earlier:
            sessions.end(tx, _derived(earlier, "id"))
        session = StoredSession(id=_derived(cookie, "id"), seal=seal, principal=principal, expires_at=tx.now + LIFETIME)
        sessions.add(tx, session)

    await (await runtime_of(request)).ledger.write(store)
    _set_cookie(request, response, cookie, LIFETIME)


async def current(request: Request) -> Session | None:
    if not (cookie := request.cookies.get(COOKIE)):
        return None
    stored = await (await runtime_of(request)).ledger.read(lambda tx: sessions.current(tx, _derived(cookie, "id")))
    if stored is None:
        return None
    access: Access = request.app.state.access
    principal = access.principal_under(stored.seal, cookie) if stored.seal else _from_stored(stored.principal or {})
    return Session(principal, _derived(cookie, "csrf")) if principal and may_sign_in(principal) else None


async def end(request: Request, response: Response) -> None:
    cookie = request.cookies.get(COOKIE, "")
    await (await runtime_of(request)).ledger.write(lambda tx: sessions.end(tx, _derived(cookie, "id")))
    _set_cookie(request, response, "", 0)
