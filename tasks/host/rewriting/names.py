"""Finds the names in C++ code that can mean something of torch's.

A name is held in a form that says how it is used:

| Form    | Use                                                                              |
|---------|----------------------------------------------------------------------------------|
| `name`  | a type, an alias or a constant                                                   |
| `name(` | what may be a function                                                           |
| `.name` | a member                                                                         |
| `name?` | a function that may be found through its arguments, wherever that is declared    |
| `name!` | any of those, with all the classes that it involves complete, not only declared  |

A source's own names all take `!`. So its `name?!` keeps every overload that arguments might find, whatever they take.
"""

from __future__ import annotations

import re
from collections.abc import Collection

NAMESPACES = (b"at", b"c10", b"caffe2", b"torch")
WORD = re.compile(rb"[A-Za-z_]\w*")

OPENS_TORCH = re.compile(rb"\bnamespace\b[^;{]*\b(?:%s)\b" % b"|".join(NAMESPACES))
_IN_TORCH = re.compile(rb"\b(?:%s)((?:\s*::\s*(?:template\s+)?\w+)+)" % b"|".join(NAMESPACES))
_NAME = re.compile(rb"(?:(\.|->|\bstd::|::|(?:[^\w\s>&*]|\breturn)\s*&)\s*(?:template\s+)?)?\b([A-Za-z_]\w*)(\s*[(<]|)")


def names_inside(code: bytes) -> set[bytes]:
    """Find the names in code that lies in one of torch's namespaces."""
    names: set[bytes] = set()
    for before, name, after in set(_NAME.findall(code)):
        if before in (b".", b"->"):
            # An arrow may also start a return type, and a dot may end an ellipsis.
            names.update((b"." + name, b"." + name + b"?", name))
        elif before == b"std::":
            names.add(before + name)
        elif before:
            names.update((name, name + b"(", b"." + name + b"?"))
        else:
            names.update((name, name + b"(", name + b"?") if after else (name,))
    return names


def names_outside(code: bytes, unscoped: Collection[bytes]) -> set[bytes]:
    """Find the names in other code. A variable of its own called `sum` is not among them.

    `unscoped` holds what torch declares outside its namespaces.
    """
    found = set(_NAME.findall(code))
    every = {form for _, name, _ in found for form in (name, name + b"(", b"." + name)}
    if OPENS_TORCH.search(code):
        return every
    names = {name for name in every if name in unscoped}
    for qualified in set(_IN_TORCH.findall(code)):
        names |= names_inside(qualified)
    for before, name, after in found:
        # After any other `::` it is a member, perhaps of a tensor under another name.
        if before in (b".", b"->", b"::"):
            names.update((b"." + name, b"." + name + b"?"))
        elif after and before != b"std::":
            # In a class of the source's, it may be an inherited method.
            names.update((name + b"?", b"." + name))
    return names


def wholly(names: set[bytes]) -> set[bytes]:
    return names | {name + b"!" for name in names}
