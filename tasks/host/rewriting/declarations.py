"""Reads the declarations of preprocessed C++, outside functions: where each lies, and what it declares."""

from __future__ import annotations

import re
import sys
from collections import namedtuple
from collections.abc import Iterator

from .text import LITERAL

Declaration = namedtuple("Declaration", "start end heading body scope")
"""`body` starts at the first brace, or is the semicolon. `scope` lists its namespaces, with `?` for an unnamed one."""

Subject = namedtuple("Subject", "name sort owner about", defaults=("other", None, frozenset()))
"""`sort` is class, enum, function, alias or other.

`owner` is the class or namespace before a name, or the template that is specialised. An operator and a
specialisation have no `name`. They, and a function outside a class, are `about` the types among some words, and apply
only where one of those does."""

_NOT_CODE = re.compile(LITERAL + rb"|\n#.*")
_MARK = re.compile(rb"[{};]")
_BRACE = re.compile(rb"[{}]")
_NEXT = re.compile(rb"\s*(.?)")
_SCOPE = re.compile(rb"\s*(?:namespace\b([^=]*)|inline\s+namespace\b[^=]*|extern\s*)\Z")
_ACCESS = re.compile(rb"(?:\s*(?:public|protected|private)\s*:)*")

_DECORATION = re.compile(
    rb"\b(?:__attribute__|alignas|decltype)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]"
)
_NOT_A_BRACKET = re.compile(rb"(?<=operator)\s*[-+*/%&|^!<>=]+| [<>]=? (?=\d)")
_ARGUMENTS = re.compile(rb"<[^<>]*>")
_TYPE = re.compile(
    rb"\s*(?:template\s+)*(?:class|struct|union|enum\s+class)\s+(?:\w+\s*::)*(\w+)\s*(?:final\s*)?(?::(?!:)[^(]*)?\Z"
)
_SPECIALISED = re.compile(rb"(?s)\b(?:class|struct|union)\s+(?:\w*::)*(\w+)\s*(?=<(.*?)(?:>\s*(?:final\s*)?:(?!:)|\Z))")
_CONDITION = re.compile(
    rb"(?s)\b(?:enable_if_t<\s*std::is_base_of_v<([\w:]+),[\w\s:<>]*\Z|(?:enable_if|void_t|decltype).*)"
)
_ALIAS = re.compile(
    rb"\s*(?:(?:template\s+)*using\s+(?:(\w+)\s*=|(?!namespace)[\w:\s]*::(\w+)\s*\Z)|typedef\s[^(,]*\b(\w+)\s*\Z)"
)
_CONSTANT = re.compile(
    rb"[\w\s]*\b(?:extern|constexpr)\b[^=(,]*?(?<![:\w])(\w+)\s*(?:=|\Z)|\s*const\b[^=(,]*?(?<![:\w])(\w+)\s*=[^(]*\Z"
)
_FUNCTION = re.compile(rb"([^=(]*?)(?:\b(\w+)\s*::\s*)?(?:\boperator\b[^(]*|(~?\b\w+)\s*)\(")
# `static Registrar one(two);` reads as a function does. A header's variable has one of these words.
_MAY_BE_A_VARIABLE = re.compile(rb"(?!.*\b(?:constexpr|const\s[^(]*[&*]))\s*(?:static|inline|const)\b", re.DOTALL)
_RUNS_UNCALLED = re.compile(rb"__attribute__\s*\(\(\W*(?:constructor|destructor|used)")
_NO_PLAIN_METHOD = re.compile(
    rb"\b(?:virtual|override|final|friend|using|typedef|static_assert|class|struct|union|enum)\b"
    rb"|\A[^(]*\(\s*[\w:]*[*&]\s*\w+\s*\)\s*[(\[]"  # A pointer to a function.
)
_SPECIFIERS = re.compile(rb"(?:\s|template|explicit|constexpr|inline)*")
_CHANGED_OPERAND = re.compile(rb"[^(]*\(\s*(?!const\b|std::)(?:\w+::)*(\w+)\s*&(?!&)")
_MEMBER_OF_A_TYPE = re.compile(rb"\b([A-Z]\w*)::\w+")
_TEMPLATE_PARAMETER = re.compile(rb"\b(?:class|typename)\W+(\w+)\s*[,>=]")
_PARAMETER_NAME = re.compile(rb"(?<=[\w>&*])[&*\s]+\w+(?=\s*[,)=])")
_UNSCOPED = re.compile(rb"(?<!\bstd::)\b([A-Za-z_]\w*)\b(?!\s*::)")


def code_of(text: bytes) -> bytes:
    """Blank out literals and directives, and leave all else in its place."""
    return _NOT_CODE.sub(lambda found: b" " * len(found[0]), text)


def declarations(code: bytes, start: int = 0, end: int = sys.maxsize) -> Iterator[Declaration]:
    at, body = start, 0
    scopes: list[tuple[bytes, ...]] = [()]
    while True:
        mark = _MARK.search(code, at, end)
        if not mark:
            return
        at = mark.end()
        scope = _SCOPE.match(code, start, at - 1) if mark[0] == b"{" and not body else None
        if scope:
            names = [] if scope[1] is None else re.findall(rb"\w+", _DECORATION.sub(b" ", scope[1])) or [b"?"]
            scopes.append((*scopes[-1], *names))
        elif mark[0] == b"}":
            scopes = scopes[:-1] or scopes
        else:
            opened = at - 1
            if mark[0] == b"{":
                at = _after_braces(code, at)
                if code.count(b"(", start, opened) != code.count(b")", start, opened):
                    continue  # A default argument.
            body = body or opened
            # After a member's initialiser, the function's body is still to come.
            if mark[0] == b"{" and not (_is_function(code[start:body]) and _next(code, at) not in b",{"):
                continue
            yield Declaration(start, at, code[start:body], code[body:at], scopes[-1])
        start, body = at, 0


def members(code: bytes, holder: Declaration) -> Iterator[Declaration]:
    """Yield the declarations in a class, less the `public:` before any."""
    for member in declarations(code, holder.end - len(holder.body) + 1, holder.end):
        access = _ACCESS.match(member.heading)
        skipped = access.end() if access else 0
        yield Declaration(member.start + skipped, member.end, member.heading[skipped:], member.body, holder.scope)


def method_name(member: Declaration) -> bytes | None:
    """Name a member function that only its name can call. So it is no constructor or operator, and not virtual."""
    plain = _plain(member.heading)
    function = _FUNCTION.match(plain)
    if not function or _NO_PLAIN_METHOD.search(plain) or _RUNS_UNCALLED.search(member.heading):
        return None
    before, _, name = function.groups()
    return name if name and not name.startswith(b"~") and not _SPECIFIERS.fullmatch(before) else None


def function_name(heading: bytes) -> bytes | None:
    function = _FUNCTION.match(_plain(heading))
    return function[3] if function else None


def subject_of(declaration: Declaration) -> Subject | None:
    """Say what a declaration declares. None if that is unclear, or if it may do something without being named."""
    _, _, heading, body, scope = declaration
    plain = _plain(heading)
    kind = _TYPE.match(plain)
    if kind:
        if body != b";" and not body[:-1].rstrip().endswith(b"}"):
            return None  # It declares a variable too.
        arguments = dict(_SPECIALISED.findall(_DECORATION.sub(b" ", heading))).get(kind[1])
        if arguments is None:
            return Subject(kind[1], "enum" if b"enum " in plain else "class")
        # A condition may hold for other types than those that it names, unless it asks for a base class.
        return Subject(None, owner=kind[1], about=_types_in(_CONDITION.sub(rb"\1", arguments), heading))
    named = _ALIAS.match(plain) or (None if b"operator" in plain else _CONSTANT.match(plain))
    if named:
        return Subject(named[named.lastindex or 0], "alias" if named.re is _ALIAS else "other")
    function = _FUNCTION.match(plain)
    if not function or _RUNS_UNCALLED.search(heading):
        return None
    before, owner, name = function.groups()
    if owner:
        return Subject(name, "function", owner)
    if not name:
        # An operand that is changed cannot be converted from another type.
        operands = heading.partition(b"operator")[2]
        changed = _CHANGED_OPERAND.match(operands)
        about = _types_in(changed[1] if changed else b"", heading)
        return Subject(None, about=about or _types_in(_PARAMETER_NAME.sub(b"", operands), heading))
    is_exported = b"__visibility__" in heading or b"= delete" in heading
    if not before.strip() or (body == b";" and not is_exported and (b"?" in scope or _MAY_BE_A_VARIABLE.match(plain))):
        return None
    # A constant such as `constexpr Symbol add(1);` has the same form.
    if body == b";" and b"constexpr" in before:
        return Subject(name)
    parameters = _DECORATION.sub(b" ", heading).partition(b"(")[2].partition(b")")[0] + b")"
    return Subject(name, "function", about=_types_in(_PARAMETER_NAME.sub(b"", parameters), heading))


def template_parameters(heading: bytes) -> set[bytes]:
    return set(_TEMPLATE_PARAMETER.findall(heading))


def _types_in(code: bytes, heading: bytes) -> set[bytes]:
    return set(_UNSCOPED.findall(_MEMBER_OF_A_TYPE.sub(rb"\1", code))) - template_parameters(heading)


def _after_braces(code: bytes, at: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(code, at):
        depth += 1 if brace[0] == b"{" else -1
        if not depth:
            return brace.end()
    return len(code)


def _next(code: bytes, at: int) -> bytes:
    found = _NEXT.match(code, at)
    return found[1] if found and found[1] else b";"


def _is_function(heading: bytes) -> bool:
    before, bracket, _ = _plain(heading).partition(b"(")
    return bool(bracket) and b"=" not in before


def _plain(heading: bytes) -> bytes:
    """Take attributes, and all that stands in angle brackets, out of a heading."""
    heading, nested = _NOT_A_BRACKET.sub(b" ", _DECORATION.sub(b" ", heading)), 1
    while nested:
        heading, nested = _ARGUMENTS.subn(b" ", heading)
    return heading
