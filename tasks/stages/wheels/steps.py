"""Plans the wheel of any project with a setup.py or a pyproject.toml."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasks.ascend.chips import HOST, module_suffix
from tasks.core.files import Files, under
from tasks.cxx.sources import NATIVE_SOURCES
from tasks.errors import InputError
from tasks.plan import SetPlan, SetRequest, Sources, Step, Tool
from tasks.stages.builds.preparation import neighbours_of, preparation_for, with_needs
from tasks.stages.wheels.layout import lay_out
from tasks.stages.wheels.specs import WHOLE, ProjectSpec, WheelSpec

# setup.py normally hands these to the compiler unread, so editing one need not run it again.
COMPILE_INPUTS = (*NATIVE_SOURCES, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".tpp")


@dataclass(frozen=True)
class Module:
    """An entry's extension modules: `<base>_<arch with underscores>` for each of its arches."""

    base: str
    arches: tuple[str, ...]

    def names(self) -> list[str]:
        return [f"{self.base}_{module_suffix(arch)}" for arch in self.arches]


def compilers_for(arches: Collection[str]) -> frozenset[Tool]:
    return frozenset("cxx" if arch == HOST else "bisheng" for arch in arches)


def wheel_plan(
    request: SetRequest,
    tree: Files,
    sources: Sources,
    *,
    tools: Collection[Tool],
    package: str | None = None,
    modules: Mapping[str, Module] | None = None,
    root: Path | None = None,
    build_config: Mapping[str, Any] | None = None,
    defines: Mapping[str, str] | None = None,
) -> SetPlan:
    """Plan the steps that build a set's wheel.

    `root` is where setup.py lies on the submitter, if not in the set's folder.
    """
    if request.env:
        from tasks.cxx.parts import setting_in

        setting_in(request.env)  # A bad value is refused before anything is queued.
    chosen = {entry: modules[entry] for entry in request.choose(modules)} if modules else {}
    chosen_arches = {entry: module.arches for entry, module in chosen.items()}
    if not request.wheel:
        return SetPlan([], frozenset(), request.arches, chosen_arches)
    entries = {name: entry for entry, module in (modules or {}).items() for name in module.names()}
    expected = tuple(name for module in chosen.values() for name in module.names()) if modules else None
    deliver = {"wheel/": f"wheels/{request.name}/", "extensions/": f"sk-extensions/{request.name}/"}

    if request.reuse_wheel:
        _check_reused(request.reuse_wheel, package, expected or ())
        inputs = under(WHOLE, sources.snapshot(request.reuse_wheel))
        reuse = Step(name="wheel", stage="wheel", spec={"reused": True}, inputs=inputs, deliver=deliver)
        return SetPlan([reuse], frozenset(), request.arches, chosen_arches)

    root = root or request.folder
    layout = lay_out(tree, root, request.outside, build_config or {}, sources, request.checkout, neighbours_of(request))
    project = ProjectSpec(
        project=layout.project,
        arches=request.arches,
        env=request.env,
        remap=layout.remap,
        entries=entries,
        preparation=preparation_for(request, root),
        defines=dict(defines or {}),
    )
    unkeyed = {path: reference for path, reference in layout.files.items() if path.lower().endswith(COMPILE_INPUTS)}
    keyed = {path: reference for path, reference in layout.files.items() if path not in unkeyed}
    wheel = WheelSpec(
        package=package,
        expected=expected,
        only=request.only,
        entries=entries if request.only else {},
        has_native_sources=any(path.lower().endswith(NATIVE_SOURCES) for path in tree),
    )
    bind = Step(
        name="bind",
        stage="bind",
        spec=project.model_dump(),
        inputs=keyed,
        unkeyed=unkeyed,
        spare=layout.spare(sources, whole=True),
        only=request.only,
    )
    steps = [
        *with_needs(request, layout.project, [bind]),
        Step(name="wheel", stage="wheel", spec=wheel.model_dump(), needs=("bind",), deliver=deliver),
    ]
    return SetPlan(steps, frozenset(tools), request.arches, chosen_arches)


def _check_reused(wheel: Path, package: str | None, expected: Collection[str]) -> None:
    import zipfile

    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    from tasks.stages.wheels.archive import is_extension, module_name

    try:
        parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            damaged = archive.testzip()
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile, InvalidWheelFilename) as error:
        raise InputError(
            f"{wheel}: not a wheel ({error}). Give --reuse-wheel a .whl file under its own name."
        ) from None
    if damaged:
        raise InputError(f"{wheel}: {damaged} in it is damaged. Copy the wheel again, or build without --reuse-wheel.")
    held = {module_name(name) for name in names if is_extension(name) and name.rpartition("/")[0] == package}
    if missing := [name for name in expected if name not in held]:
        raise InputError(
            f"{wheel}: it lacks {', '.join(f'{package}.{name}' for name in missing[:10])}, which the requested entries "
            "and arches call for. Ask only for what it holds, or build without --reuse-wheel."
        )
