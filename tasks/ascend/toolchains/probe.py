"""Looks at a toolchain and fingerprints it."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tasks import host, registry
from tasks.ascend.toolchains import cann, environment
from tasks.ascend.toolchains.freshness import signature_of
from tasks.ascend.toolchains.other_caches import find_program
from tasks.core.credentials import digested, looks_secret
from tasks.core.digests import host_digests
from tasks.core.files import hash_bytes
from tasks.core.log import first_error, readable
from tasks.core.model import Env, UserModel
from tasks.core.process import run_tool
from tasks.core.toolchain import Platform, Toolchain
from tasks.errors import FarmError, InputError

HOST_RUNTIME = Path(host.__file__).resolve().parent
DEFAULT_NAME = "default"

_TOOLS = ("bisheng", "cc", "c++", "gcc", "g++", "ld", "cmake", "ninja", "npu-smi", "msprof")
_PROBE_SECONDS = 60


class ToolchainConfig(UserModel):
    """A toolchain as a worker's owner names it."""

    python: str | None = None
    activate: Path | None = None
    env: Env = {}
    builds: bool = True
    """Whether it takes build tasks. False for one that only runs cases."""


def probe(
    name: str = DEFAULT_NAME,
    config: ToolchainConfig | None = None,
    environ: Mapping[str, str] | None = None,
    passed: Sequence[str] = (),
) -> Toolchain:
    """Find a toolchain's tools and fingerprint them. `passed` names more variables of `environ` to give them."""
    config = config or ToolchainConfig()
    environ = os.environ if environ is None else environ
    env = environment.declared(environ, config.activate, config.env, passed)
    python = _find_python(name, config, env)
    # So that `python` in a case's command is the toolchain's. Only a virtual environment may go first on
    # PATH: /usr/bin there would hide the compilers that the user put before it.
    path = env.get("PATH", os.defpath).split(os.pathsep)
    own = os.path.dirname(python)
    if own not in path:
        path.insert(0 if Path(own, "..", "pyvenv.cfg").exists() else len(path), own)
    env["PATH"] = os.pathsep.join(path)
    python_info = _inspect(python, env)

    named = [env.get("CC", ""), env.get("CXX", ""), *python_info["compilers"]]
    compilers = sorted({word for command in named for word in shlex.split(command) if _is_compiler(word)})
    programs = [tool for tool in registry.TOOLS if tool not in Platform.model_fields]
    found = {tool: find_program(tool, env["PATH"]) for tool in (*_TOOLS, *compilers, *programs)}
    tools = {tool: location for tool, location in found.items() if location}
    cann_root = cann.find_root(env, tools.get("bisheng"), python_info["cpu"])
    cxx_names = ["c++", "g++", *(word for word in compilers if "++" in word)]
    cc_names = ["cc", "gcc", *(word for word in compilers if "++" not in word)]
    cxx = next((tools[word] for word in (*env.get("CXX", "").split()[-1:], *cxx_names) if word in tools), None)
    cxx_library = next(
        filter(os.path.isfile, (f"{folder}/libstdc++.so" for folder in _library_folders(cxx, env))), None
    )

    locations: dict[str, str] = python_info["locations"]
    places = {
        **locations,
        "site": python_info["site"],
        "python-include": python_info["include"],
        "stdlib": python_info["stdlib"],
    }
    places |= {"prefix": python_info["prefix"], "base-prefix": python_info["base_prefix"], "host": str(HOST_RUNTIME)}
    places |= {"cann": str(cann_root)} if cann_root else {}
    places |= {"farm": str(HOST_RUNTIME.parent)}
    if "bisheng" in tools and not tools["bisheng"].startswith(
        ("/usr/", "/bin/", *(f"{at}/" for at in places.values()))
    ):
        places["bisheng-folder"] = os.path.dirname(tools["bisheng"])
    roots = {root: folder for root, folder in places.items() if folder not in ("/", "/usr", "/usr/local")}
    roots |= {f"{root}-real": os.path.realpath(at) for root, at in roots.items() if os.path.realpath(at) != at}
    cann_version = cann.read_version(cann_root, python_info["cpu"]) if cann_root else None
    platform = Platform(
        cpu=python_info["cpu"],
        libc=python_info["libc"],
        python=python_info["version"],
        python_abi=python_info["abi"],
        cc=_identify([tools[word] for word in cc_names if word in tools], env),
        cxx=_identify([tools[word] for word in cxx_names if word in tools], env),
        cxx_library=f"{Path(cxx_library).resolve().name} [{_digest([cxx_library])}]" if cxx_library else None,
        linker=_identify([tools["ld"]], env) if "ld" in tools else None,
        cmake=_banner(tools["cmake"], env).partition("\n")[0] if "cmake" in tools else None,
        bisheng=_identify([tools["bisheng"]], env) if "bisheng" in tools else None,
        cann=cann_version,
        **{package: _version(package, location, python_info["installed"]) for package, location in locations.items()},
        programs={tool: _identify([tools[tool]], env) or "" for tool in programs if tool in tools},
        host_runtime=_digest(_host_files()),
        env=environment.keyed(env, [*passed, *config.env])
        | {name: digested(env[name]) for name in passed if name in env},
        structural="1" in (environ.get(environment.STRUCTURAL), env.get(environment.STRUCTURAL)),
    )
    watched = [python, *python_info["folders"], *filter(None, [cxx_library, config.activate])]
    watched += [file for location in locations.values() for file in _version_files(location)]
    watched += cann.version_files(cann_root, python_info["cpu"]) if cann_root else []
    watched += [os.path.join(folder, tool) for folder in path for tool in found]
    host_digests().save()
    return Toolchain(
        name=name,
        python=python,
        env=env,
        tools=tools,
        roots=roots,
        compilers=tuple(compilers),
        secrets={name: value for name, value in env.items() if name in passed or looks_secret(name, value)},
        platform=platform,
        watched_files={str(item): signature_of(str(item)) for item in watched},
    )


def bisheng_changed(toolchain: Toolchain) -> bool:
    """Whether bisheng has changed since it was probed.

    This asks the compiler itself, since a wrapper script stays the same when what it calls is upgraded.
    """
    bisheng = toolchain.tools.get("bisheng")
    if bisheng is None or not os.path.isfile(bisheng):
        return bisheng is not None
    with open(bisheng, "rb") as stream:
        return stream.read(2) == b"#!" and _identify([bisheng], toolchain.env) != toolchain.platform.bisheng


def _find_python(name: str, config: ToolchainConfig, env: Mapping[str, str]) -> str:
    if config.python is None and config.activate is None:
        return sys.executable
    python = shutil.which(os.path.expanduser(config.python or "python3"), path=env.get("PATH"))
    if python is None:
        raise InputError(f"toolchain '{name}': cannot find {config.python or 'python3'}. Set `python` to its path.")
    return os.path.abspath(python)


def _inspect(python: str, env: Mapping[str, str]) -> dict[str, Any]:
    script = str(Path(__file__).with_name("inspect_python.py"))
    finished = run_tool([python, "-B", script], cwd=Path("/"), env=env, timeout=_PROBE_SECONDS)
    if finished.status:
        raise InputError(
            f"{python} does not run: {first_error(finished.output)}. A toolchain needs Python 3.7 or later."
        )
    return dict(json.loads(finished.output.splitlines()[-1]))


def _is_compiler(word: str) -> bool:
    return not word.startswith("-") and bool(re.search(r"(^|[/-])(g?cc|[cg]\+\+|clang(\+\+)?)(-[\d.]+)?$", word))


def _output(argv: list[str], env: Mapping[str, str]) -> str:
    try:
        return readable(run_tool(argv, cwd=Path("/"), env=env, timeout=_PROBE_SECONDS).output)
    except (FarmError, OSError):
        return ""


def _banner(tool: str, env: Mapping[str, str]) -> str:
    """Return a tool's whole `--version` text, less install paths.

    bisheng's releases differ in nothing but the timestamp there.
    """
    lines = _output([tool, "--version"], env).splitlines()
    return "\n".join(line for line in lines if line.strip() and not line.startswith(("InstalledDir", "Configuration")))


def _identify(tools: list[str], env: Mapping[str, str]) -> str | None:
    """Identify tools by the first line of the banner, for people, and a digest of every banner and binary."""
    distinct = list({os.path.realpath(tool): tool for tool in reversed(tools)}.values())
    if not distinct:
        return None
    banners = [_banner(tool, env) for tool in distinct]
    digest = hash_bytes(json.dumps([banners, _digest(distinct)]).encode())[:12]
    return f"{banners[0].partition(chr(10))[0]} [{digest}]".strip()


def _digest(paths: Iterable[Path | str]) -> str:
    return hash_bytes("".join(host_digests().digest(str(path)) or "" for path in paths).encode())[:12]


def _host_files() -> list[Path]:
    return sorted(path for path in HOST_RUNTIME.rglob("*") if path.is_file() and path.suffix != ".pyc")


def _library_folders(cxx: str | None, env: Mapping[str, str]) -> list[str]:
    """List the folders in which the C++ compiler looks for libraries unasked."""
    text = _output([cxx, "-print-search-dirs"], env) if cxx else ""
    line = re.search(r"^libraries: =?(.*)", text, re.MULTILINE)
    return [*(line[1].split(":") if line else []), "/usr/local/lib", "/usr/local/lib64"]


def _version_files(location: str) -> list[Path]:
    return [Path(location), *(Path(location, name) for name in ("__init__.py", "version.py", "_version.py"))]


def _version(package: str, location: str, installed: list[str]) -> str:
    """Identify a package by its installed version and a digest of the files that state it.

    Builds from source share version numbers.
    """
    beside = [name for name in installed if os.path.exists(os.path.join(os.path.dirname(location), name))]
    matches = (re.fullmatch(rf"{package}-([^-]+).*\.(dist|egg)-info", name, re.IGNORECASE) for name in beside)
    version = next((match[1] for match in matches if match), "unknown")
    return f"{version} [{_digest(path for path in _version_files(location) if path.is_file())}]"
