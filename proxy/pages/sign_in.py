"""Signing in with a token, and out."""

import re
from typing import Annotated

from fastapi import Query, Request, Response

from ..access import Access
from . import sessions
from .guards import Form, SignInForm
from .rendering import page_router, render, see

router = page_router()

_OUR_PAGE = re.compile(r"(/(history|approvals|runs)(/[\w-]+)?)?", re.ASCII)
_OUR_QUERY = re.compile(r"[\w=&]+", re.ASCII)


def page_after_sign_in(wanted: str) -> str:
    """A path below `/ui`. Anything that is not one of our pages leads to the inbox."""
    path, _, query = wanted.partition("?")
    if not _OUR_PAGE.fullmatch(path):
        return ""
    # Mail and chat programs add to links.
    return wanted if _OUR_QUERY.fullmatch(query) else path


@router.get("/sign-in")
async def sign_in_page(request: Request, wanted: Annotated[str, Query(alias="next")] = "") -> Response:
    if await sessions.current(request):
        return see(request, page_after_sign_in(wanted))
    return render(request, "sign_in.html", wanted=page_after_sign_in(wanted), problem=None)


@router.post("/sign-in")
async def sign_in(request: Request, form: SignInForm) -> Response:
    access: Access = request.app.state.access
    token, wanted = form.get("token", "").strip(), page_after_sign_in(form.get("next", ""))
    principal = access.principal_of(token)
    if principal is None:
        return render(request, "sign_in.html", 401, wanted=wanted, problem="That token is not known here.")
    if not sessions.may_sign_in(principal):
        return render(request, "sign_in.html", 403, wanted=wanted, problem="That is no approver's or operator's token.")
    response = see(request, wanted)
    await sessions.begin(request, response, token)
    return response


@router.post("/sign-out")
async def sign_out(request: Request, _form: Form) -> Response:
    response = see(request, "/sign-in")
    await sessions.end(request, response)
    return response
