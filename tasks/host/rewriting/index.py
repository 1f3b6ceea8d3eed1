"""Finds which declarations in torch's headers keep which, so that unnamed.py can leave the others out.

Code can use only what is declared before it, unless it is a template. Beside the forms in names.py, a type that is kept
gives the name `name;` and its `namespace::`, and a definition of it `name{`. The empty name is always used.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import namedtuple
from collections.abc import Collection, Iterable

from .declarations import (
    Declaration,
    Subject,
    code_of,
    declarations,
    function_name,
    members,
    method_name,
    subject_of,
    template_parameters,
)
from .names import NAMESPACES, OPENS_TORCH, WORD, names_inside, names_outside, wholly

Index = namedtuple("Index", "spans uses rules unscoped")
"""The declarations that may go, by number.

`spans` and `uses` give the place of each, and the names in it. `rules` lists for each name the declarations that it
keeps. `unscoped` holds the names that a source can use without naming a namespace of torch's.
"""

Rule = namedtuple("Rule", "name since needs", defaults=(0, b""))
"""A use of `name` after the place `since` keeps a declaration, once `needs` is used too."""

OF_TORCH = re.compile(rb"/torch/include/(?:ATen|c10|torch)/")
CALLS_NOTHING_ELSE = re.compile(
    rb"\A/usr/(?:include|[\w-]+-linux-gnu|lib\w*/(?:gcc|clang|llvm)[\w-]*)/"
    rb"|/include/(?:c\+\+|pybind11|python3[\w.]*|farm_host)/"
)

_FILE = re.compile(rb'\n# \d+ "(.*)"')
_DECLARED = re.compile(
    rb"\b(?!(?:return|else|throw|case|new|delete|do|and|or|not|template)\b)(\w+[&*>]*) [a-z_]\w*(?=\()"
)
_VIRTUAL = re.compile(rb"virtual\b(?:[^;{(]|\(\(.*?\)\))*?(\w+)\s*\((?!\()")
_QUALIFIER = re.compile(rb"(\w+)(?:<[^<>()]*>)?::")
_ENUMERATOR = re.compile(rb"[{,]\s*(\w+)")
_SCOPED = re.compile(rb"\b(\w+)::(\w+)")
_SPECIALISES = re.compile(rb"\s*template\s*<>")
_IS_GENERIC = re.compile(rb"template\b(?!\s*<>)")
_TRAIT = re.compile(rb"::(?:type|value)\b(?!\s*\()")
_ONLY_NAMESPACES = re.compile(rb"\s*(?:using\s+)?namespace\b")
_ALIASED = re.compile(rb"=\s*(?!:*std::)(?:\w*::)*?(\w+)(?:<|::\w+<|\s*\Z)")


def index_of(text: bytes) -> Index:
    """Find which of torch's declarations name which. It takes seconds, and serves any source with these headers."""
    files = [(-1, b""), *((found.start(), found[1]) for found in _FILE.finditer(text))]
    code, others = code_of(text), []
    torchs: list[tuple[Declaration, Subject | None]] = []
    for one in declarations(code):
        path = files[bisect(files, (one.end,)) - 1][1]
        if OF_TORCH.search(path):
            torchs.append((one, subject_of(one)))
        elif not CALLS_NOTHING_ELSE.search(path):
            others.append(one.heading + one.body)
    indexer = _Indexer(code, torchs)
    for one, subject in torchs:
        if not _ONLY_NAMESPACES.match(one.heading):
            indexer.add(one, subject)
    indexer.note((len(text), len(text)), [Rule(b"")], wholly(names_inside(b" ".join(others))))
    if any(map(OPENS_TORCH.search, others)):
        indexer.index.unscoped.update(indexer.index.rules)
    for rules in indexer.index.rules.values():
        rules.sort()
    return indexer.index


class _Indexer:
    def __init__(self, code: bytes, torchs: list[tuple[Declaration, Subject | None]]) -> None:
        self.index, self._code = Index([], [], {}, set()), code
        named = [(one, subject) for one, subject in torchs if subject and subject.name]
        self._homes = {(one.scope, subject.name) for one, subject in named if subject.sort in ("class", "enum")}
        self._types = {name for _, name in self._homes}
        self._enums = self._types - {subject.name for _, subject in named if subject.sort != "enum"}
        self._aliased: dict[bytes, set[bytes]] = {}
        for one, subject in named:
            if subject.sort == "alias":
                meant = self._meant(_ALIASED.findall(one.heading.rpartition(b"using")[2]))
                self._aliased.setdefault(subject.name, set()).update(meant)
        self._type_names = self._types.union(self._aliased)
        self._virtual = set(_VIRTUAL.findall(code))
        # Where each name was first declared, and where first as something that may be defined later.
        self._first: dict[tuple[tuple[bytes, ...], bytes], int] = {}
        self._promised: dict[tuple[tuple[bytes, ...], bytes], int] = {}
        self._methods: dict[tuple[bytes, bytes], list[Rule]] = {}

    def add(self, one: Declaration, subject: Subject | None) -> None:
        rules = self._rules(one, subject) if subject else []
        # An assertion deep in a library is about what lies there.
        if not rules and not (one.scope[1:] and one.heading.lstrip().startswith(b"static_assert")):
            rules = [Rule(b"")]
        name, sort = (subject.name or b"", subject.sort) if subject else (b"", "other")
        if name and not _is_inside(one):
            self.index.unscoped.update(rule.name for rule in rules)
            rules += [Rule(b"std::" + name)] * (one.scope[:1] == (b"std",))
        is_type, is_defined = sort in ("class", "enum", "alias"), one.body != b";"
        if sort == "function" or not subject:
            self._note_promise(one)
        gives = {name + b";", name + (b"{" if is_defined else b";")} if is_type else set()
        if sort in ("class", "enum") or re.search(rb"\benum\b", one.heading):
            gives.add(_namespace(one))
        if sort == "class" and is_defined and _is_inside(one):
            return self._add_class(one, name, rules, gives)
        own = template_parameters(one.heading).union(_ENUMERATOR.findall(one.body) if sort == "enum" else ())
        heading = one.heading if sort == "alias" else _less_name(one.heading, name)
        self.note(one[:2], rules, self._uses(one, heading + one.body, own, complete=sort != "alias") | gives)
        if sort == "alias":
            self._note_completion(one, Rule(name + b"!", one.start), heading)
        return None

    def note(self, span: tuple[int, int], rules: Iterable[Rule], uses: set[bytes]) -> None:
        for name, since, needs in rules:
            self.index.rules.setdefault(name, []).append((since, len(self.index.spans), needs))
        self.index.spans.append(span)
        self.index.uses.append(b" ".join(uses))

    def _add_class(self, holder: Declaration, name: bytes, rules: list[Rule], gives: set[bytes]) -> None:
        """Add a class, and apart from it each method that only a name can call."""
        own, needs = template_parameters(holder.heading), name + b"{"
        may_override = re.search(rb"[^:]:[^:]", holder.heading) or b"virtual" in holder.body
        methods, rest, signatures = [], [holder.heading], []
        for member in members(self._code, holder):
            method = method_name(member)
            if method and not (may_override and method in self._virtual):
                methods.append((method, member))
                continue
            function = function_name(member.heading)
            if function and function in self._virtual:
                # A class of the same name may have a plain method of this name.
                self._methods.setdefault((name, function), []).append(Rule(needs))
            if member.body == b";" and re.search(rb"\b(?:virtual|override|friend)\b", member.heading):
                signatures.append(member)
            else:
                rest.append(member.heading + member.body)
        declared = self._uses(holder, b" ".join(member.heading for member in signatures), own, complete=False)
        self.note(holder[:2], rules, self._uses(holder, b" ".join(rest), own) | declared | gives)
        for member in signatures:
            if b"friend" in member.heading:
                self._note_promise(member._replace(start=holder.start))
            for virtual in _VIRTUAL.findall(member.heading):
                self._note_completion(member, Rule(b"." + virtual + b"!", 0, needs), member.heading)
        for method, member in methods:
            forms = ((b".%s", holder.start), (b"%s(", holder.start), (b".%s?", 0))
            its_rules = [Rule(form % method, since, needs) for form, since in forms]
            its_rules += [Rule(method, holder.start, needs)] * (b"static" in member.heading)
            known = self._methods.setdefault((name, method), [])
            known += (rule for rule in its_rules if rule not in known)
            heading, its_own = _less_name(member.heading, method), own | template_parameters(member.heading)
            result, _, parameters = heading.partition(b"(") if member.body == b";" else (heading, b"", b"")
            uses = self._uses(holder, result + member.body, its_own)
            uses |= self._uses(holder, parameters, its_own, complete=False)
            self.note(member[:2], its_rules, uses)
            self._note_completion(member, Rule(b"." + method + b"!", 0, needs), parameters)

    def _note_completion(self, one: Declaration, rule: Rule, code: bytes) -> None:
        """Let a use that needs more than declarations keep the definitions of the classes in some code."""
        complete = self._completed(WORD.findall(code))
        if complete:
            self.note((one.end, one.end), [rule], complete)

    def _note_promise(self, one: Declaration) -> None:
        function = function_name(one.heading) if one.body == b";" else None
        if function:
            self._promised.setdefault((one.scope, function), one.start)

    def _completed(self, names: Iterable[bytes]) -> set[bytes]:
        return {name + b"!" for name in self._type_names.intersection(names)}

    def _meant(self, words: Collection[bytes]) -> set[bytes]:
        """Find the classes and enums that some words name, directly or by an alias."""
        return self._types.intersection(words).union(*(self._aliased.get(word, ()) for word in words))

    def _rules(self, one: Declaration, subject: Subject) -> list[Rule]:
        name, sort, owner, about = subject
        about = self._meant(about)
        if sort != "function" and (one.scope, owner) not in self._homes:
            owner = None  # `std::hash` is not `c10::hash`.
        if (owner, name) in self._methods:
            return list(self._methods[owner, name])
        if owner and owner not in self._types and sort == "function":
            # The class may lie in another.
            qualifiers = _QUALIFIER.findall(one.heading.partition(b"(")[0])
            owner = next((each for each in reversed(qualifiers) if each in self._types), owner)
        if owner in self._types and not about:
            return [Rule(owner + (b"{" if name else b";"))]
        if not name:
            return [Rule(each + b"{", 0, owner + b";" if owner in self._types else b"") for each in about]
        since = 0 if owner else self._first.setdefault((one.scope, name), one.start)
        if sort == "function":
            is_known = owner or _SPECIALISES.match(one.heading)
            return self._function_rules(one, name, about, since if is_known else None)
        if sort == "class" and one.body != b";":
            return [Rule(name, one.start), Rule(name + b"!", since)]
        if sort == "alias" and b"=" not in one.heading:
            # `using other::name;` may bring in functions.
            return [Rule(name, one.start), Rule(name + b"?!", 0, _namespace(one))]
        return [Rule(name, one.start if sort in ("class", "alias") else since)]

    def _function_rules(self, one: Declaration, name: bytes, about: set[bytes], since: int | None) -> list[Rule]:
        """`since` is given for what earlier code is known to use, as it does a specialisation."""
        taken = self._type_names.intersection(WORD.findall(one.heading.partition(b"(")[2]))
        rules = [Rule(name + b"(", one.start), Rule(name + b"?!", 0, _namespace(one))]
        rules += (Rule(name + b"?", 0, each + b"{") for each in taken if (one.scope, each) in self._homes)
        if since is None and one.body != b";":
            since = self._promised.get((one.scope, name))
        if since is not None:
            # Had this same overload been declared before, so would the classes that it takes.
            rules += (Rule(name + b"(", since, needs) for needs in [each + b";" for each in about] or [b""])
        return rules

    def _uses(self, one: Declaration, code: bytes, own: set[bytes], *, complete: bool = True) -> set[bytes]:
        """Find the names in a part of a declaration, less those that are its `own`."""
        code = _TRAIT.sub(b"", _DECLARED.sub(rb"\1 ", code))
        code = _SCOPED.sub(lambda found: found[1] if found[1] in self._enums else found[0], code)
        is_guest = one.scope[:1] in ((b"std",), (b"pybind11",))
        names = names_outside(code, self.index.unscoped) if is_guest else names_inside(code)
        names -= {name for name in own if b"::" + name not in code}
        if not _IS_GENERIC.search(one.heading + code):
            names = {name for name in names if not name.endswith(b"?")}
        return names | self._completed(names) if complete else names


def _is_inside(one: Declaration) -> bool:
    return bool(one.scope) and one.scope[0] in NAMESPACES


def _namespace(one: Declaration) -> bytes:
    return b"".join(name + b"::" for name in one.scope)


def _less_name(heading: bytes, name: bytes) -> bytes:
    """Take the declared name out of a heading, since to declare it is not to use it."""
    return WORD.sub(lambda word: b"" if word[0] == name else word[0], heading) if name else heading
