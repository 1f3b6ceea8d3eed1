"""Who may see what. No I/O."""

from __future__ import annotations

import base64
import hmac
import ipaddress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

PUBLIC = ("/metrics", "/healthz")
SET_A_TOKEN = "Start `farm monitor` with FARM_MONITOR_TOKEN or --token-file."


class Refusal(NamedTuple):
    status: HTTPStatus
    why: str


@dataclass(frozen=True)
class Access:
    loopback: bool
    token: str | None = field(default=None, repr=False)

    def refusal(self, path: str, host: str | None, authorization: str | None) -> Refusal | None:
        if self.token:
            if path in PUBLIC or hmac.compare_digest(_offered(authorization or ""), self.token.encode()):
                return None
            why = "Give the monitor's token as the password, with any user name, or as `Authorization: Bearer TOKEN`."
            return Refusal(HTTPStatus.UNAUTHORIZED, why)
        if not self.loopback:
            why = f"Beyond loopback, the dashboard needs a token. {SET_A_TOKEN}"
            return None if path in PUBLIC else Refusal(HTTPStatus.FORBIDDEN, why)
        # A web page can point its own name at 127.0.0.1 and then read from here, but it cannot change this header.
        if host is not None and not is_loopback(_without_port(host)):
            why = f"Without a token, this answers only as localhost or 127.0.0.1. For another name: {SET_A_TOKEN}"
            return Refusal(HTTPStatus.FORBIDDEN, why)
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _without_port(host: str) -> str:
    name, colon, port = host.strip().rpartition(":")
    return (name if colon and port.isdigit() else host.strip()).removeprefix("[").removesuffix("]")


def _offered(authorization: str) -> bytes:
    scheme, _, value = authorization.strip().partition(" ")
    offered = value.strip().encode("latin-1", "replace")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(offered).partition(b":")[2]
        except ValueError:
            return b""
    return offered if scheme.lower() == "bearer" else b""
