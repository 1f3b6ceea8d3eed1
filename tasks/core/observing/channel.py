"""The socket to one tracer, which carries its records and its requests for spare files."""

from __future__ import annotations

import contextlib
import os
import socket
import zlib
from collections.abc import Callable
from functools import lru_cache

from tasks.core.observing import trace
from tasks.core.observing.trace import Event
from tasks.core.tree import Tree

_SPARE_BITS = 1 << 18  # As in notebook.h.
_TREES_KEPT = 16
_REQUEST = b"?"


class Channel:
    def __init__(self, spare_bits: bytes, supply: Callable[[str, str], None]) -> None:
        """`supply` takes the kind of a call that is held up, and its path."""
        self._ours, self._theirs = socket.socketpair()
        self.descriptor = self._theirs.fileno()
        self._supply, self._received, self._tracer = supply, bytearray(), 0
        self._unsent = spare_bits[self._ours.send(spare_bits, socket.MSG_DONTWAIT) :]

    def started(self) -> int:
        self._theirs.close()
        return self._ours.fileno()

    def serve(self) -> bool:
        """Take what the tracer has sent, and answer if it waits. Returns False once it has ended."""
        with contextlib.suppress(ConnectionError):
            if not (data := self._ours.recv(1 << 16)):
                return False
            self._received += data
            if not self._tracer and b"\0" in data:
                self._greet()
            if data.endswith(b"\0"):
                self._answer()
            return True
        return False

    def finish(self) -> list[Event]:
        """Wait for the tracer's end, and return its events."""
        with self._ours:
            self._theirs.close()
            while self.serve():
                pass
        if self._tracer:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._tracer, 0)
        events = trace.parse(bytes(self._received))
        if not events or events.pop().kind != trace.END:
            events.append(Event(trace.UNSEEN, "", "", "", "could not be watched to its end"))
        return events

    def _greet(self) -> None:
        """The tracer first says its pid, and then reads the table."""
        pid, _, self._received = self._received.partition(b"\0")
        self._tracer = int(pid)
        if self._unsent:
            self._ours.sendall(self._unsent)

    def _answer(self) -> None:
        """The tracer sends nothing after a request, until that is answered."""
        last = self._received.rfind(b"\0", 0, -1) + 1
        if self._received.startswith(_REQUEST, last):
            request = os.fsdecode(bytes(self._received[last + 1 : -1]))
            del self._received[last:]
            self._supply(request[0], request[1:])
            self._ours.sendall(b".")


@lru_cache(_TREES_KEPT)
def spare_bits(spare: Tree, top: str) -> bytes:
    """Make the table by which the tracer tells that a path may be in a tree, which lies in the folder `top`."""
    bits = bytearray(_SPARE_BITS // 8)
    for path in (*spare.folders, *spare.files) if spare.folders[""] else ():
        bit = zlib.crc32(os.fsencode(f"{top}/{path}".rstrip("/"))) % _SPARE_BITS
        bits[bit // 8] |= 1 << bit % 8
    return bytes(bits)
