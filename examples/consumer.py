"""A queue consumer that keeps to Tollgate's limits. Usage: consumer.py ADMIN-URL CUSTOMER:TEXT..."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import Any

ADMIN = sys.argv[1]


def post(path: str, body: dict[str, Any]) -> Any:
    """Tries again while Tollgate or its Redis is away."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.getenv('DECIDE_TOKEN', 'none')}"}
    request = urllib.request.Request(ADMIN + path, json.dumps(body).encode(), headers)
    for _ in range(30):
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code == 409:  # An earlier try has settled it.
                return None
            if error.code != 503:
                raise
        except OSError:
            pass
        time.sleep(1)
    raise TimeoutError("Tollgate does not answer")


def handle(customer: str, text: str) -> None:
    claims = [{"limit": "jobs"}, {"limit": "words", "key": customer, "cost": 100}]
    question = {"claims": claims, "max_wait_ms": 5000, "receipt": True}
    while not (decision := post("/api/decide", question))["allowed"]:
        if decision["retry_after_ms"] is None:
            print(f"{customer}: dropped, since waiting cannot help")
            return
        time.sleep(decision["retry_after_ms"] / 1000)

    words = len(text.split())  # The real work goes here.
    print(f"{customer}: {words} words")
    if decision["receipt"]:
        post("/api/settle", {"receipt": decision["receipt"], "cost": words})


for job in sys.argv[2:]:
    handle(*job.split(":", 1))
