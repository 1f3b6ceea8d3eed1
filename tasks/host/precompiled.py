"""Compiles the library headers at the top of a preprocessed source once, for all the sources that start with them.

A precompiled header is named by the preprocessed text, the compiler and its flags. So every compile still reads every
header, and no macro can be missed. As a part of the driver, this needs only Python 3.7 and the standard library.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import marshal
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from .rewriting import declarations, index, names, unnamed
from .rewriting.text import Piece, split

_SMALLEST_BYTES = 1_000_000
_HEAVY_BYTES = 6_000_000
_KEPT_BYTES = 2 * 2**30
_KEPT_FILES = 2000
_FREE_BYTES = 4 * 2**30

# None of these reads a file, or writes the compile's folder into the header.
_KNOWN_FLAG = re.compile(
    r"-(std=.+|O\w*|[fm](?!profile|auto-profile|plugin|module)[\w+=,.-]+|W[\w+=-]*|w|g0|pthread|pipe)"
)
_DAMAGED = re.compile(rb"\bPCH\b|precompiled header|\.gch|internal compiler error")
_PRAGMA = re.compile(rb"\n#pragma (?!GCC (?:diagnostic|unroll|ivdep)|omp |unroll)(.*)")
_NESTING = re.compile(rb'" [12](?=(?: \d)*$)')
_PATH_MAP = re.compile(r"-f\w+-prefix-map=([^=]*)=.*")


class Shortcut:
    """A text that compiles to the same program as a source, and sooner where it can."""

    def __init__(self, text: bytes, header: str | None, counts_at_end: bool) -> None:
        self.text, self._header, self._counts_at_end = text, header, counts_at_end

    def ended(self, ran: subprocess.CompletedProcess[bytes]) -> None:
        """Count the compile as a use of its headers, or drop a precompiled header that seems damaged."""
        with contextlib.suppress(OSError):
            if self._header and ran.returncode and _DAMAGED.search(ran.stderr):
                os.unlink(self._header)
            elif self._header and self._counts_at_end and not os.path.exists(self._header):
                _count_use(self._header)


def shortcut(folder: str, compiler: list[str], flags: list[str], text: bytes) -> Shortcut | None:
    """Find a quicker way to compile preprocessed text, with what is kept in `folder`."""
    if len(text) < _SMALLEST_BYTES or any(flag.startswith("-Werror") for flag in flags):
        return None
    pieces = split(text)
    count = _leading_headers(pieces)
    # Without the way by which they were included, the text is the same for all sources.
    headers = b"".join(
        b"\n" + _NESTING.sub(b'"', piece.marker) + piece.text for piece in pieces[:count] if piece.text.strip()
    )
    if len(headers) < _SMALLEST_BYTES:
        return None
    is_heavy = len(headers) >= _HEAVY_BYTES
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    has_torch = index.OF_TORCH.search(headers)
    if has_torch:
        own = b"".join(piece.text for piece in pieces[count:] if _may_use_torch(piece))
        headers = unnamed.without_unnamed(headers, _index(folder, headers), own)
    header, is_ready = None, False
    with contextlib.suppress(OSError):
        header = _header_for(folder, compiler, flags, headers)
        if header:
            # Making one costs about three compiles of the headers. Light ones count only once a compile has ended, so
            # that a few kernels, or many at once, never pay for it.
            if is_heavy and not os.path.exists(header):
                _count_use(header)
            _make_if_due([*compiler, *_shared(flags)], headers, header, uses=2 if is_heavy else 4)
            os.utime(header)
            is_ready = True
    if is_ready or has_torch:
        start = b'#pragma GCC pch_preprocess "%s"' % os.fsencode(header or "") if is_ready else headers
        rest = [*(one.marker for one in pieces[:count]), *(one.marker + one.text for one in pieces[count:])]
        text = b"\n".join([pieces[0].marker, start, *rest, b""])
    return Shortcut(text, header, counts_at_end=not is_heavy)


def _may_use_torch(piece: Piece) -> bool:
    if piece.origin == "system":
        return b"/torch" in piece.path or not index.CALLS_NOTHING_ELSE.search(piece.path)
    return bool(piece.origin == "user")


def _leading_headers(pieces: list[Piece]) -> int:
    """Count the pieces that are worth sharing: libraries' headers, before any code of the project's own."""
    here = os.fsencode(os.getcwd()) + b"/", b"/proc/"
    size, ends = 0, [(0, 0)]
    for at, piece in enumerate(pieces):
        if piece.path.startswith(b"/") and not piece.path.startswith(here):
            size += len(piece.text)
            continue
        ends.append((at, size))
        if piece.text.strip():
            break
    # Small headers that follow are left out, since it is in those that sources differ.
    return next(at for at, before in ends if before >= 0.85 * ends[-1][1])


def _index(folder: str, headers: bytes) -> index.Index:
    code = []
    for module in (index, declarations, names):
        with open(module.__file__ or "", "rb") as stream:
            code.append(stream.read())
    path = os.path.join(folder, _digest(headers, sys.version.encode(), *code) + ".index")
    with contextlib.suppress(OSError, ValueError, EOFError, TypeError), open(path, "rb") as stream:
        check, body = stream.read().split(b"\n", 1)
        if check == _digest(body).encode():
            os.utime(path)
            return index.Index(*marshal.loads(body))
    made = index.index_of(headers)
    body = marshal.dumps(tuple(made))
    with contextlib.suppress(OSError), _replacing(path) as partial, open(partial, "wb") as output:
        output.write(_digest(body).encode() + b"\n" + body)
    return made


def _shared(flags: list[str]) -> list[str]:
    """The flags less those that rename the compile's own folder, which holds none of the headers."""
    return [flag for flag in flags if _PATH_MAP.sub(r"\1", flag) not in (os.getcwd(), os.environ.get("PWD"))]


def _header_for(folder: str, compiler: list[str], flags: list[str], headers: bytes) -> str | None:
    """Name the precompiled form of some headers. None if that might not mean the same."""
    are_known = all(_KNOWN_FLAG.fullmatch(flag) or _PATH_MAP.fullmatch(flag) for flag in flags)
    if not are_known or re.search(r'["\\]', folder) or _leaves_a_pragma_open(headers):
        return None
    identity = _gcc_identity([*compiler, *_shared(flags)])
    return os.path.join(folder, _digest(identity, headers) + ".gch") if identity else None


def _count_use(header: str) -> None:
    with open(header + ".uses", "ab") as counter:
        counter.write(b".")
    _prune(os.path.dirname(header))


def _make_if_due(compiler: list[str], headers: bytes, path: str, uses: int) -> None:
    """Make a precompiled header that has been wanted often enough. Raises OSError rather than wait for another."""
    if os.path.exists(path):
        return
    with open(path + ".uses", "r+b") as counter:
        fcntl.flock(counter, fcntl.LOCK_EX | fcntl.LOCK_NB)
        space = os.statvfs(counter.fileno())
        if len(counter.read()) < uses or space.f_bavail * space.f_frsize < _FREE_BYTES or os.path.exists(path):
            return
        counter.truncate(0)  # If this fails, the next compile does not try at once.
        with _replacing(path) as partial, tempfile.NamedTemporaryFile(suffix=".ii") as text:
            text.write(b'# 1 "<headers>"%s\n' % headers)
            text.flush()
            command = [*compiler, "-fpreprocessed", "-x", "c++-header", text.name, "-o", partial]
            if subprocess.run(command, capture_output=True).returncode:
                raise OSError("the headers do not compile alone")
    _prune(os.path.dirname(path))


def _leaves_a_pragma_open(headers: bytes) -> bool:
    """Whether a pragma such as `pack` may still hold after the headers. A precompiled header would forget it."""
    depth = 0
    for pragma in _PRAGMA.findall(headers):
        words = re.findall(rb"[a-z]+", pragma)
        if not depth and b"push" not in words:
            return True
        depth += (b"push" in words) - (b"pop" in words)
    return bool(depth)


def _gcc_identity(compiler: list[str]) -> bytes | None:
    """Say which cc1plus a command runs and how, whatever wrappers lie between. None if it is not GCC."""
    plan = subprocess.run(
        [*compiler, "-###", "-S", "-x", "c++-cpp-output", "-", "-o", "-"], input=b"", capture_output=True
    )
    line = re.search(rb"(?m)^ \"?/.*/cc1plus\b.*", plan.stderr)
    if plan.returncode or not line:
        return None
    status = os.stat(shlex.split(os.fsdecode(line[0]))[0])
    return b"%s %d %d %d" % (line[0], status.st_ino, status.st_size, status.st_mtime_ns)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[str]:
    """Yield a name to write to, so that nobody reads half a file."""
    partial = f"{path}.{os.urandom(4).hex()}"
    try:
        yield partial
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _prune(folder: str) -> None:
    """Remove what was used longest ago, beyond the limits."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        total = 0
        for count, entry in enumerate(sorted(entries, key=lambda entry: -entry.stat().st_mtime)):
            total += entry.stat().st_size
            if count and (total > _KEPT_BYTES or count >= _KEPT_FILES):
                os.unlink(entry.path)


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
