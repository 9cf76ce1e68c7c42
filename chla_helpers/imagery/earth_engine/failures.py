"""The service's failures, sorted by what can be done about them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import ee
import google.auth.exceptions
import googleapiclient.errors
import httplib2

from ...core.errors import ChlaError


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
_NETWORK_FAILURES = (ConnectionError, httplib2.HttpLib2Error, google.auth.exceptions.TransportError)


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
