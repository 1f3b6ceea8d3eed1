"""The kind for the vendor generator's adapted trees, single and aggregate."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pydantic_core import to_json

from tasks import registry
from tasks.core.files import Files, under
from tasks.core.status import SUCCESS, Status
from tasks.core.userfile import read_document
from tasks.errors import InputError
from tasks.plan import Facts, FinishedTask, Kind, SetPlan, SetRequest, Sources
from tasks.sk import adapted_manifest
from tasks.sk.adapted_manifest import BINDING_MANIFEST, MANIFEST, TREE
from tasks.sk.wheel_manifest import WHEEL_MANIFEST, Package, overall_status, wheel_manifest
from tasks.stages.wheels.steps import Module, compilers_for, wheel_plan


class AdaptedFacts(Facts, total=False):
    binding: dict[str, Any]
    """The vendor's binding manifest."""
    arches: tuple[str, ...]
    compare_project: Facts


def plan(request: SetRequest, sources: Sources) -> SetPlan:
    path = registry.marker_file(request.folder, "adapted")
    document = read_document(path)
    root = request.folder / TREE
    tree = sources.snapshot(root) if root.is_dir() else {}
    own = plan_tree(request, tree, document, sources, where=str(path), root=root)
    if not (request.standalone and registry.marker_file(request.folder, "standalone").is_file()):
        return own
    other = registry.kind("standalone").plan(request, sources)
    facts = cast(AdaptedFacts, {**own.facts, "compare_project": other.facts})
    return replace(
        own,
        steps=own.steps + other.steps,
        tools=own.tools | other.tools,
        deliver=own.deliver | other.deliver,
        facts=facts,
    )


def plan_tree(
    request: SetRequest,
    tree: Files,
    manifest: Mapping[str, Any],
    sources: Sources,
    *,
    where: str | None = None,
    root: Path | None = None,
) -> SetPlan:
    where = where or str(request.folder)
    adapted = adapted_manifest.parse_manifest(manifest, where)
    try:
        request.require_arches()
        no_arch: tuple[str, ...] = ()
    except InputError as error:
        no_arch = error.faults
    adapted_manifest.check(adapted, tree, where, no_arch)

    modules = {
        name: Module(
            adapted.modules[name],
            tuple(arch for arch in request.arches if not entry.supported_arches or arch in entry.supported_arches),
        )
        for name, (entry, _) in adapted.entries.items()
    }
    chosen = request.choose(modules)
    if not any(modules[name].arches for name in chosen):
        supported = sorted({arch for name in chosen for arch in adapted.entries[name][0].supported_arches})
        raise InputError(
            f"{where}: no entry supports {', '.join(request.arches)}. Their supported_arches are "
            f"{', '.join(supported)}: ask for one of those."
        )
    tools = compilers_for({arch for name in chosen for arch in modules[name].arches})
    if re.search(rb"(?m)^(import|from) torch\b", sources.read(tree["setup.py"])):
        tools |= {"torch"}
    wheel = wheel_plan(
        request,
        tree,
        sources,
        tools=tools,
        package=adapted.package,
        modules=modules,
        root=root,
        build_config=adapted.operator_build_config,
    )
    project = f"pybind-projects/{request.name}"
    deliver = under(f"{project}/{TREE}", tree) | {f"{project}/{MANIFEST}": sources.add(_json(manifest))}
    facts: AdaptedFacts = {"binding": adapted_manifest.binding_manifest(adapted, tree), "arches": request.arches}
    return replace(wheel, deliver=deliver, facts=facts)


def manifests(name: str, facts: AdaptedFacts, tasks: list[FinishedTask], out: Path) -> dict[str, bytes]:
    project = out / "pybind-projects" / name
    binding = facts["binding"] | {"package_root": str(project / TREE), "output_root": str(project)}
    files = {f"manifests/{name}/{BINDING_MANIFEST}": _json(binding)}
    if wheel := next((task for task in tasks if task.stage == "wheel"), None):
        status = overall_status([wheel.status])
        log = next((task.log for task in tasks if task.log and task.stage != "standalone"), None)
        document = wheel_manifest(
            Package.model_validate(binding),
            status,
            source_root=project / TREE,
            build_dir=out / "wheels" / name,
            log=out / (log or "report.json"),
            command=["farm", "build", str(project), "--arch", ",".join(facts["arches"])],
            structural=any(task.status == Status.STRUCTURAL_PASSED for task in tasks),
            extension_count=wheel.details.get("extension_count", 0),
            wheels=[wheel.details["wheel"]] if status in SUCCESS else [],
        )
        files[f"manifests/{name}/{WHEEL_MANIFEST}"] = _json(document)
    standalone = registry.kind("standalone").manifests if "compare_project" in facts else None
    if standalone:
        files |= standalone(name, facts["compare_project"], [task for task in tasks if task.stage == "standalone"], out)
    return files


def _json(document: Mapping[str, Any]) -> bytes:
    # Python's own encoder is ten times slower when it indents, but it escapes other letters as the vendor's tool does.
    with contextlib.suppress(ValueError):
        if (text := to_json(document, indent=2)).isascii():
            return text + b"\n"
    return json.dumps(document, indent=2).encode() + b"\n"


KIND = Kind(plan, manifests, prepares=True)
