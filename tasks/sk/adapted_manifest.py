"""Reads and checks the vendor's operator-sk-adapted.json, and derives the binding manifest from it."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from pydantic import field_validator

from tasks.core.model import Model
from tasks.core.userfile import split_list, validate
from tasks.errors import InputError

TREE = "operator-sk-adapted"
MANIFEST = "operator-sk-adapted.json"
BINDING_MANIFEST = "operator-sk-pybind-binding.json"
LAYOUT = "aclgraph-canonical"
DEFAULT_PACKAGE = "op_extension"


def identifier(text: str, fallback: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text).strip("_") or fallback


def module_base(entry: str) -> str:
    base = identifier(entry, "entry")
    return "_" + base if base[0].isdigit() else base


class Entry(Model):
    entry_name: str
    param_count: int = 0
    csrc_file: str | None = None
    supported_arches: list[str] = []
    supported_soc_versions: list[Any] = []
    support_source: str = ""

    @field_validator("supported_arches", mode="before")
    @classmethod
    def _normalise(cls, value: Any) -> Any:
        if not isinstance(value, str | list | None):
            return value
        items = split_list([value] if isinstance(value, str) else map(str, value or []))
        return list(dict.fromkeys(item.lower().replace("_", "-") for item in items))


class SourceFile(Model):
    file: str = ""
    entries: list[Entry] = []


class AdaptedManifest(Model):
    """The vendor's operator-sk-adapted.json.

    Its absolute paths are those of the machine that generated it, so none is read here.
    """

    pybind_layout: str | None = None
    pybind_module: str | None = None
    package_name: str | None = None
    python_package: str | None = None
    package_version: str | None = ""
    operator_build_config: dict[str, Any] | None = {}
    operator_package_files: list[Any] | None = []
    per_file: list[SourceFile] = []

    @cached_property
    def entries(self) -> dict[str, tuple[Entry, str]]:
        """Map each name to the first entry of that name, and its source file."""
        found: dict[str, tuple[Entry, str]] = {}
        for source in self.per_file:
            for entry in source.entries:
                found.setdefault(entry.entry_name, (entry, source.file))
        return found

    @cached_property
    def modules(self) -> dict[str, str]:
        """Map each entry's name to how its modules' names start."""
        return {name: module_base(name) for name in self.entries}

    @property
    def distribution(self) -> str:
        return self.package_name or DEFAULT_PACKAGE

    @property
    def package(self) -> str:
        return self.python_package or identifier(self.distribution, DEFAULT_PACKAGE)


def parse_manifest(document: object, where: str) -> AdaptedManifest:
    return validate(document, AdaptedManifest, where)


def faults_of(manifest: AdaptedManifest, tree: Collection[str]) -> list[str]:
    """List what is wrong with a tree of these file names. Each fault begins with the vendor's words for it."""
    faults = []
    if not manifest.entries:
        faults.append("no kernel entries in adapted manifest; nothing to bind")
    if manifest.pybind_layout != LAYOUT:
        faults.append(f"adapted manifest is not {LAYOUT}; rerun codegen.adapt-sk-from-global")
    missing = [path for path in _required(manifest) if path not in tree]
    kernels = _kernel_files(manifest, tree)
    if not kernels:
        missing.append("csrc/<op>.asc")
    elif len(kernels) < len(manifest.entries):
        named = (f"csrc/{entry.csrc_file}" for entry, _ in manifest.entries.values() if entry.csrc_file)
        missing += [path for path in dict.fromkeys(named) if path not in tree]
    if missing:
        faults.append(f"{LAYOUT} binding tree incomplete: {', '.join(missing)}")
    if not manifest.pybind_module:
        faults.append("adapted manifest missing pybind_module")
    bases: dict[str, str] = {}
    for name, base in manifest.modules.items():
        if (other := bases.setdefault(base, name)) != name:
            faults.append(f"the entries '{other}' and '{name}' would share the module {base}; rename one")
    return faults


def check(manifest: AdaptedManifest, tree: Collection[str], where: str, more: Collection[str] = ()) -> None:
    faults = [f"{where}: {fault}" for fault in faults_of(manifest, tree)]
    if faults:
        faults[-1] += ". Restore what is missing, or generate the tree again."
    if faults or more:
        raise InputError(*faults, *more)


def binding_manifest(manifest: AdaptedManifest, tree: Collection[str]) -> dict[str, Any]:
    """Make the vendor's operator-sk-pybind-binding.json, with `package_root` and `output_root` left for the caller."""
    package = manifest.package
    return {
        "status": "generated",
        "package_name": manifest.distribution,
        "python_package": package,
        "package_version": manifest.package_version,
        "package_root": "",
        "pybind_layout": LAYOUT,
        "extension_module": f"{package}.{manifest.pybind_module}",
        "extension_module_base": f"{package}.{manifest.pybind_module}",
        "extension_module_pattern": f"{package}.<entry_module_base>_<arch_suffix>",
        "extension_modules_by_entry": {
            name: f"{package}.{base}_<arch_suffix>" for name, base in manifest.modules.items()
        },
        "supported_arches_by_entry": {name: entry.supported_arches for name, (entry, _) in manifest.entries.items()},
        "operator_build_config": manifest.operator_build_config,
        "operator_package_files": manifest.operator_package_files,
        "kernel_entries": [
            {
                "entry_name": name,
                "source_file": source,
                "param_count": entry.param_count,
                "supported_arches": entry.supported_arches,
                "supported_soc_versions": entry.supported_soc_versions,
                "support_source": entry.support_source,
            }
            for name, (entry, source) in manifest.entries.items()
        ],
        "written_files": sorted({*_required(manifest), *(path for path in tree if path.startswith("csrc/"))}),
        "output_root": "",
    }


def _glue(manifest: AdaptedManifest) -> list[str]:
    return [f"csrc/pybind11_{base}.asc" for base in manifest.modules.values()]


def _required(manifest: AdaptedManifest) -> list[str]:
    package = [f"{manifest.package}/{name}.py" for name in ("__init__", "_arch_selector", "_torch_library")]
    return ["csrc/pybind11.asc", "setup.py", *package, *_glue(manifest)]


def _kernel_files(manifest: AdaptedManifest, tree: Collection[str]) -> list[str]:
    glue = {"csrc/pybind11.asc", *_glue(manifest)}
    return [path for path in tree if path.endswith(".asc") and path.rpartition("/")[0] == "csrc" and path not in glue]
