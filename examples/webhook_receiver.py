"""Takes stategate's events, approves refunds under 1,000, and leaves all other requests to people.

Set HOOK_SECRET, CALLBACK_SECRET and CALLBACK_URL, then: uvicorn stategate.examples.webhook_receiver:app --port 9000
"""

import json
import os
from datetime import UTC, datetime

import httpx
from fastapi import FastAPI, HTTPException, Request
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

app = FastAPI()
events, decisions = Webhook(os.environ["HOOK_SECRET"]), Webhook(os.environ["CALLBACK_SECRET"])


@app.post("/hook")
async def receive(request: Request) -> None:
    try:
        event = events.verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        raise HTTPException(401) from None
    data = event["data"]
    if event["type"] == "approval.resolved":  # the place to wake the agent
        print(f"{data['id']} of {data['run']} is {data['status']}", flush=True)
    elif event["type"] == "approval.requested" and data["tool"] == "refund" and data["arguments"]["amount"] < 1000:
        decision = {"approval": data["id"], "revision": data["revision"], "decision": "approve", "approver": "billing"}
        # An event may come twice. Under its id, our decision counts once.
        body, message_id, now = json.dumps(decision), request.headers["webhook-id"], datetime.now(UTC)
        headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = decisions.sign(message_id, now, body)
        async with httpx.AsyncClient() as http:
            answer = await http.post(os.environ["CALLBACK_URL"], content=body, headers=headers)
        if not answer.is_success and answer.status_code != 409:  # 409: decided already
            raise HTTPException(502)  # so that the event comes again
