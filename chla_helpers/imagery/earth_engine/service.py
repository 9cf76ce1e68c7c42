"""Signing in, staying within the service's limits, and explaining its failures."""

import math
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import ee
import google.auth.exceptions
import googleapiclient.errors
import httplib2

from ...core.errors import ChlaError
from ...core.runtime import in_colab, secret

_OVER_QUOTA = (
    "Earth Engine refuses even one request at a time, so the project may be over its quota. Wait "
    "and run again, or raise its tier; finished pieces are kept."
)
_NO_ROOM = (
    "Earth Engine ran out of room even for a small piece, so choose a smaller area or a larger "
    "pixel_size, or export to Drive."
)
_TIMED_OUT = (
    "Earth Engine timed out even on a small piece, so run again later or export to Drive; "
    "finished pieces are kept."
)
_NOT_REGISTERED = (
    "The project is not registered for Earth Engine, so register it at "
    "https://code.earthengine.google.com/register and run again."
)
_NOT_ALLOWED = (
    "This account cannot use that project, so check the project id, or ask its owner for the "
    "Earth Engine Resource Writer and Service Usage Consumer roles."
)
_NOT_SIGNED_IN = (
    "Earth Engine has no valid sign-in, so run `earthengine authenticate` in a terminal, or "
    "ee.Authenticate() in a notebook, and try again."
)
_UNREACHABLE = (
    "Earth Engine cannot be reached, so check the network and run again; finished pieces are kept."
)
_NETWORK_FAILURES = (ConnectionError, httplib2.HttpLib2Error, google.auth.exceptions.TransportError)

DEADLINE_MS = 330_000  # the service gives up after five minutes; the client alone never does


MOST_AT_ONCE = 8  # the service allows 40, and all of a project's notebooks share them
SUCCESSES_BEFORE_STEPPING_UP = 50
PAUSES = [1, 2, 4, 8, 16, 32]  # seconds. Some quotas are counted by the minute.
_CLIENT_RETRIES = 5  # the client's default


class TooLarge(ChlaError):
    """A smaller request may work."""


class OutOfMemory(TooLarge):
    """Smaller tiles may work too."""


class Unavailable(ChlaError):
    """The same request may work later."""


class Busy(Unavailable):
    """The service wants fewer requests at once."""


class TooManyAggregations(Busy, TooLarge):
    """One request can cause this, and so can several at once."""


class InternalError(Unavailable, TooLarge):
    """Both an outage and a request that does not scale give this."""


# Each phrase has a space in it, so none can match the id of a project, an asset or a band.
_BY_PHRASE = {
    "too many concurrent aggregations": (TooManyAggregations, _OVER_QUOTA),
    "quota exceeded|too many requests": (Busy, _OVER_QUOTA),
    "memory (limit|capacity) exceeded|out of memory|computation is too large": (
        OutOfMemory,
        _NO_ROOM,
    ),
    "too large|request size|payload size|description length exceeds": (TooLarge, _NO_ROOM),
    "internal error": (InternalError, _NO_ROOM),
    "timed out|deadline exceeded": (TooLarge, _TIMED_OUT),
    "not registered|not signed up|has not been used in project": (ChlaError, _NOT_REGISTERED),
    r"required permission|permission \S+ denied|project \S+ not found": (ChlaError, _NOT_ALLOWED),
    "please authorize": (ChlaError, _NOT_SIGNED_IN),
}
_BY_STATUS = {
    401: (ChlaError, _NOT_SIGNED_IN),
    429: (Busy, _OVER_QUOTA),
    **dict.fromkeys([500, 502, 503, 504], (Unavailable, _UNREACHABLE)),
}


@contextmanager
def advice() -> Iterator[None]:
    """Turn a failure of the client into a ChlaError that says what to do."""
    try:
        yield
    except (ee.EEException, googleapiclient.errors.HttpError) as error:
        raise _explain_refusal(error) from None
    # The text of the errors below is never shown: it can quote a request's headers.
    except TimeoutError:
        raise TooLarge(_TIMED_OUT) from None
    except _NETWORK_FAILURES:
        raise Unavailable(_UNREACHABLE) from None
    except google.auth.exceptions.GoogleAuthError:
        raise ChlaError(_NOT_SIGNED_IN) from None
    except (OSError, googleapiclient.errors.Error) as error:
        raise Unavailable(f"{_UNREACHABLE} ({type(error).__name__})") from None


def _explain_refusal(error: Exception) -> ChlaError:
    # The client raises its own exception while it handles the HTTP one, which has the status.
    status = getattr(error, "status_code", None) or getattr(error.__context__, "status_code", 0)
    words = getattr(error, "reason", str(error))
    kind, sentence = _BY_STATUS.get(status or 0, (ChlaError, "Earth Engine refused the request."))
    for phrase, known in _BY_PHRASE.items():
        if re.search(phrase, words, re.IGNORECASE):
            kind, sentence = known
            break
    return kind(f"{sentence} It said: {words}")


def find_project(stated: str | None) -> str:
    project = stated or secret("EE_PROJECT_ID") or os.environ.get("EE_PROJECT_ID") or ""
    if not project.strip():
        raise ChlaError(
            "This study needs an Earth Engine project: put its id in the notebook's form, under "
            "[imagery] as project, or in a Colab secret or environment variable EE_PROJECT_ID. "
            'Or use the open catalogue, with no account: source = "stac", there or in the form.'
        )
    return project.strip()


def connect(project: str | None) -> None:
    """Sign in, unless the user already has, for example with a service account.

    Call it before any worker starts: in Colab, a sign-in from a worker thread never returns.
    """
    if ee.data.is_initialized():
        return
    project = find_project(project)
    with advice():
        try:
            if in_colab():
                ee.Authenticate()
            ee.Initialize(project=project)
            ee.data.setDeadline(DEADLINE_MS)
        except BaseException:
            ee.Reset()  # a half-finished start would pass for a sign-in next time
            raise


class Throttle:
    """Sends requests, and lowers the number at once when the service pushes back."""

    def __init__(self) -> None:
        self.allowed = MOST_AT_ONCE
        self._running = 0
        self._successes = 0
        self._changed = threading.Condition()

    def send[Result](self, request: Callable[[], Result], can_split: bool = False) -> Result:
        """With `can_split`, a request that is too large on its own is not sent again."""
        pauses = list(PAUSES)
        while True:
            was_alone = self.allowed == 1
            try:
                with self._turn(), advice():
                    return request()
            except Unavailable as error:
                if isinstance(error, Busy) and not was_alone:
                    continue
                if not pauses or (can_split and isinstance(error, TooLarge)):
                    raise
                time.sleep(pauses.pop(0) * random.uniform(1, 1.5))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._running < self.allowed)
            self._running += 1
            ee.data.setMaxRetries(0)  # the client's own retries would hide the push-back
        try:
            yield
        except Busy:
            self._step_down()
            raise
        else:
            self._count_success()
        finally:
            with self._changed:
                self._running -= 1
                if self._running == 0:
                    ee.data.setMaxRetries(_CLIENT_RETRIES)
                self._changed.notify_all()

    def _step_down(self) -> None:
        with self._changed:
            self.allowed = max(1, min(self.allowed, self._running - 1))
            self._successes = 0

    def _count_success(self) -> None:
        with self._changed:
            self._successes += 1
            if self._successes % SUCCESSES_BEFORE_STEPPING_UP == 0:
                self.allowed = min(self.allowed + 1, MOST_AT_ONCE)


@dataclass
class Splitter[Job]:
    """Does a job whole if the service allows, and otherwise in halves.

    A refused request costs quota too, so the largest size to try drops after a refusal. It then
    creeps back up, in case the cause has passed.
    """

    throttle: Throttle
    size: Callable[[Job], int]
    halves: Callable[[Job], Sequence[Job]]
    smallest: int
    largest: float = math.inf

    def run[Result](
        self, job: Job, request: Callable[[Job], Result]
    ) -> Iterator[tuple[Job, Result]]:
        """Each part of the job, with its result."""
        size = self.size(job)
        can_split = size > self.smallest
        if size <= self.largest or not can_split:
            try:
                yield job, self.throttle.send(lambda: request(job), can_split)
                self.largest *= 1.01
                return
            except TooLarge:
                if not can_split:
                    raise
                self.largest = min(self.largest, 0.6 * size)
        for half in self.halves(job):
            yield from self.run(half, request)
