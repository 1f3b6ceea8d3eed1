"""Leaves out the declarations of torch's headers that nothing names, directly or through those that are kept.

`torch/extension.h` is 12 MB of declarations, and a kernel's wrapper reaches few of them. The text is preprocessed, so
macros play no part. All overloads that a use can see stay or go together, and what is not understood stays.
"""

from __future__ import annotations

import re
import sys
from bisect import bisect

from .declarations import code_of
from .index import Index
from .names import names_outside, wholly

_CODE_LINE = re.compile(rb"(?<=\n)[^#\n].*|\A.+")
# The language and the libraries that come before torch call these on any type.
_CALLED_BY_LIBRARIES = b"""
    swap? begin? end? get? .swap .begin .end .get .cbegin .cend .rbegin .rend .size .max_size .data .empty .reserve
    .push_back .insert .allocate .deallocate .construct .destroy .lock .try_lock .unlock .reset .release
"""
# With these, most sources that only pass tensors on keep the same declarations, and so share one precompiled header.
_COMMON = b"""
    Tensor .data_ptr .numel .dim .sizes .device .scalar_type .is_contiguous .stream
    torchCheckFail( torchCheckMsgImpl( str(
"""


def without_unnamed(headers: bytes, index: Index, source: bytes) -> bytes:
    """Empty the declarations that `source` cannot reach. Directives stay, and so does each line's number."""
    names = wholly(names_outside(code_of(source), index.unscoped).union(_COMMON.split()))
    kept, parts, done = _reached(index, names.union(_CALLED_BY_LIBRARIES.split())), [], 0
    for number, (start, end) in enumerate(index.spans):
        if number not in kept and done <= start < end:
            parts += [headers[done:start], _CODE_LINE.sub(b"", headers[start:end])]
            done = end
    return b"".join([*parts, headers[done:]])


def _reached(index: Index, names: set[bytes]) -> set[int]:
    pending = [(name, sys.maxsize) for name in (b"", *names)]
    followed: dict[bytes, int] = {}  # For each name that is used, how many of its rules have been followed.
    waiting: dict[bytes, list[tuple[int, int, bytes]]] = {}
    kept: set[int] = set()
    while pending:
        name, place = pending.pop()
        rules, done = index.rules.get(name, ()), followed.get(name, 0)
        followed[name] = max(done, bisect(rules, (place,)))
        for rule in (*rules[done : followed[name]], *waiting.pop(name, ())):
            _, number, needs = rule
            if needs and needs not in followed:
                waiting.setdefault(needs, []).append(rule)
            elif number not in kept:
                kept.add(number)
                pending += [(used, index.spans[number][1]) for used in index.uses[number].split()]
    return kept
