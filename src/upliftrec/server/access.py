"""Who may call the server."""

import hmac
import os
import re
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path

from upliftrec.errors import InputError
from upliftrec.spelling import spelled

TOKEN_VARIABLE = "UPLIFTREC_TOKEN"
_TOKEN = re.compile(r"[!-~]{16,1024}")
_MAKE_ONE = "Make one with `openssl rand -hex 32`."


def read_token(file: Path | None, host: str) -> str | None:
    """The token in `file`, or else in the environment. Only loopback may do without one."""
    if file is None:
        token, place = os.environ.get(TOKEN_VARIABLE), TOKEN_VARIABLE
    else:
        token, place = file.read_text("utf-8-sig", "replace"), str(file)
    if token is None:
        if not is_loopback(host):
            raise InputError(
                f"Other machines could reach {spelled('host')} {host!r}, so it needs a token. "
                f"Set {TOKEN_VARIABLE}, or give {spelled('token_file')}. {_MAKE_ONE}"
            )
        return None
    if not _TOKEN.fullmatch(token := token.strip()):
        raise InputError(
            f"The token in {place} must be 16 to 1,024 ASCII characters with no space. {_MAKE_ONE}"
        )
    return token


def is_loopback(host: str) -> bool:
    """Other names are not looked up: what they stand for can change.

    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "", "localhost.example")]
    [True, True, False, False, False]
    """
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def bears(authorization: bytes, token: bytes) -> bool:
    """Whether an Authorization header holds the token, in a time that does not betray it."""
    scheme, _, given = authorization.partition(b" ")
    return hmac.compare_digest(given.strip(), token) and scheme.lower() == b"bearer"


@lru_cache(maxsize=16)
def names_loopback(host_header: bytes) -> bool:
    """A web page can point its own name at 127.0.0.1, but it cannot forge this header.

    >>> names_loopback(b"[::1]:8000"), names_loopback(b"pages.example:8000")
    (True, False)
    """
    return is_loopback(re.sub(r":\d+$", "", host_header.decode("latin-1")).strip("[]"))
