"""Telling a job's owner that it has ended, as Standard Webhooks describes."""

import asyncio
import json
import logging
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from quantry.errors import InputError
from quantry.hosting import logs
from quantry.hosting.settings import Settings
from quantry.hosting.webhook_urls import is_allowed, parse_url
from quantry.schemas.access import Access
from quantry.schemas.job import Delivery, Job
from quantry.store import Store

# Judgements, not tuned: the retries span about a day, the first few outlast a receiver's restart,
# and a receiver has time for a cold start.
RETRY_SECONDS = (1, 5, 30, 120, 600, 3600, 6 * 3600, 16 * 3600)
ANSWER_SECONDS = 15

# Judgements, not tuned: one project takes only a few places in each round, so that its slow
# receiver does not hold up the others.
_MOST_AT_ONCE = 64
_MOST_OF_A_PROJECT = 8

_log = logging.getLogger(__name__)


def check_destination(webhook: str, settings: Settings) -> httpx.URL:
    """Parse a webhook's address, and refuse it unless the operator allows it."""
    try:
        url = parse_url(webhook)
    except ValueError as error:
        raise InputError("invalid_webhook", f"`webhook`: {error}.") from error
    if not is_allowed(url, settings.webhook_urls):
        message = (
            "`webhook`: this service does not send to that address. "
            "Ask its operator to add it to QUANTRY_WEBHOOK_URLS."
        )
        raise InputError("webhook_not_allowed", message)
    return url


def as_seen_by(caller: Access, job: Job) -> Job:
    """Hide a webhook's path and query, which may hold a token, from a read-only key."""
    if not (caller.read_only and job.webhook):
        return job
    url = httpx.URL(job.webhook)
    hidden = "/" if url.raw_path == b"/" else "/..."
    return job.model_copy(update={"webhook": f"{url.scheme}://{url.netloc.decode()}{hidden}"})


class Sender:
    """Sends the webhooks that are due, several at once, and records what came of each."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._sending: set[asyncio.Task[None]] = set()
        # No redirect is followed: it could lead anywhere.
        limits = httpx.Limits(max_connections=None)
        self._http = httpx.AsyncClient(timeout=None, limits=limits, trust_env=False)

    async def close(self) -> None:
        """Stop sending. A webhook that is cut short stays in the outbox."""
        for task in self._sending:
            task.cancel()
        await self._http.aclose()

    async def send_due(self) -> None:
        if len(self._sending) >= _MOST_AT_ONCE:
            return
        due = self._store.outbox.take(_MOST_OF_A_PROJECT, 2 * ANSWER_SECONDS)
        for project, job in await asyncio.to_thread(list, due):
            task = asyncio.create_task(self._deliver(project, job))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    async def _deliver(self, project: str, job: Job) -> None:
        with logs.context(project=project, job_id=job.id):
            try:
                delivery, retry = await self._attempt(project, job)
                await asyncio.to_thread(self._store.outbox.note, project, job.id, delivery, retry)
            except Exception:
                _log.exception("The webhook will be sent again.")
            else:
                _log.info("Webhook %s. %s", delivery.status, delivery.error or "")

    async def _attempt(self, project: str, job: Job) -> tuple[Delivery, float | None]:
        """Send a webhook once, and return the outcome and the seconds until any next attempt."""
        assert job.webhook and job.delivery
        attempts, final = job.delivery.attempts + 1, job.delivery.attempts >= len(RETRY_SECONDS)
        try:
            # Again, because the operator may have withdrawn it since.
            response = await self._post(
                check_destination(job.webhook, self._settings), project, job
            )
        except InputError:
            error, final = "The service no longer allows this address.", True
        except TimeoutError:
            error = f"The receiver did not answer within {ANSWER_SECONDS} s."
        except httpx.HTTPError as fault:
            error = f"The receiver could not be reached ({type(fault).__name__})."
        else:
            if response.is_success:
                return Delivery(status="delivered", attempts=attempts), None
            error = f"The receiver answered {response.status_code}."
            final |= response.status_code == httpx.codes.GONE
        if final:
            return Delivery(status="failed", attempts=attempts, error=error), None
        return Delivery(attempts=attempts, error=error), RETRY_SECONDS[attempts - 1]

    async def _post(self, url: httpx.URL, project: str, job: Job) -> httpx.Response:
        assert self._settings.webhook_secret
        data = job.model_dump(mode="json", exclude={"delivery"}) | {"project": project}
        event = {"type": f"job.{job.status}", "timestamp": data["finished_at"], "data": data}
        id, now, body = f"msg_{job.id.removeprefix('job_')}", datetime.now(UTC), json.dumps(event)
        # A receiver accepts any one of the signatures, so it may hold either secret.
        secrets = (
            self._settings.webhook_secret.get_secret_value(),
            await asyncio.to_thread(self._store.keys.webhook_secret, project),
        )
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(Webhook(one).sign(id, now, body) for one in secrets),
        }
        async with (
            asyncio.timeout(ANSWER_SECONDS),
            self._http.stream("POST", url, content=body, headers=headers) as response,
        ):
            return response  # its body, which could be of any size, is never read
