"""Configures and builds a CMake project in a workspace, and keeps what each of the two calls said."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tasks.compiling.command import Command
from tasks.errors import ToolTimeout
from tasks.log import readable
from tasks.model import Model
from tasks.process import Finished
from tasks.standalone.layout import WORKSPACE
from tasks.workspace import Workspace, require_success

# What a kept transcript has in place of the two folders, which differ from run to run.
SOURCE_MARK = "@{source}"
BUILD_MARK = "@{build}"

_HOOK = Path(__file__).with_name("relocatable.cmake")
# What CMake says about the options that are added here.
_CHATTER = re.compile(r"^(Running with .*trace output|Trace will be written|Not searching for unused).*\n", re.M)


class Said(Model):
    """One call of CMake."""

    status: int | None
    """None if it timed out."""
    output: str


class Transcript(Model):
    version: int = 1
    configure: Said | None = None
    build: Said | None = None


class CMakeBuild:
    def __init__(self, workspace: Workspace, project: str, env: Mapping[str, str], transcript_path: str) -> None:
        self.workspace = workspace
        self.source = workspace.inputs / project
        self.folder = workspace.root / "build"
        self.trace = workspace.scratch / "trace.json"
        self.transcript = Transcript()
        self._env = {name: value.replace(WORKSPACE, str(workspace.root)) for name, value in env.items()}
        self._transcript_path = workspace.outputs / transcript_path

    def configure(self, arguments: Sequence[str], timeout: float | None = None) -> None:
        query = self.folder / ".cmake/api/v1/query"
        query.mkdir(parents=True)
        (query / "codemodel-v2").touch()
        argv = ["cmake", "-S", str(self.source), "-B", str(self.folder), "--no-warn-unused-cli", *arguments]
        argv += [f"-DCMAKE_PROJECT_INCLUDE={_HOOK}", f"-DFARM_WORKSPACE={self.workspace.root}"]
        argv += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        if self._can_trace():
            argv += ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={self.trace}"]
        self._call("configure", argv, timeout)

    def build(self, target: str | None = None) -> None:
        self._call("build", ["cmake", "--build", str(self.folder), *(["--target", target] if target else [])], None)

    def compiles(self, *, built_only: bool = False) -> Iterator[Command]:
        listing = self.folder / "compile_commands.json"
        for item in json.loads(os.fsdecode(listing.read_bytes())) if listing.is_file() else ():
            command = self._command(item["command"], item["directory"])
            output = command.args[command.args.index("-o") + 1] if "-o" in command.args[:-1] else ""
            if not built_only or Path(item["directory"], output).exists():
                yield command

    def links(self) -> Iterator[Command]:
        for script in sorted(self.folder.rglob("CMakeFiles/*.dir/link.txt")):
            for line in os.fsdecode(script.read_bytes()).splitlines():
                if line.strip():
                    yield self._command(line, script.parents[2])

    def _command(self, line: str, folder: Path | str) -> Command:
        tool, *args = shlex.split(line)
        return Command(tool=tool, args=tuple(args), cwd=os.path.relpath(folder, self.workspace.inputs))

    def _can_trace(self) -> bool:
        version = re.search(r"(\d+)\.(\d+)", self.workspace.toolchain.platform.cmake or "")
        return version is not None and (int(version[1]), int(version[2])) >= (3, 17)

    def _call(self, phase: str, argv: list[str], timeout: float | None) -> None:
        try:
            finished = self.workspace.run(argv, env=self._env, timeout=timeout)
        except ToolTimeout:
            self._keep(phase, None, self.workspace.log.content().rpartition(b"$ cmake ")[2].partition(b"\n")[2])
            raise
        self._keep(phase, finished.status, finished.output)
        # So that the error in the report names the user's file, and not a folder that is gone by then.
        own = finished.output.replace(bytes(self.source) + b"/", b"")
        require_success(Finished(finished.status, own), "cmake")

    def _keep(self, phase: str, status: int | None, output: bytes) -> None:
        text = _CHATTER.sub("", readable(output))
        text = re.sub(r"^(-- \w+ done) \([\d.]+s\)$", r"\1", text, flags=re.M)
        text = text.replace(str(self.source), SOURCE_MARK).replace(str(self.folder), BUILD_MARK)
        self.transcript = self.transcript.model_copy(update={phase: Said(status=status, output=text)})
        self.workspace.details[f"{phase}_status"] = status
        self._transcript_path.parent.mkdir(parents=True, exist_ok=True)
        self._transcript_path.write_text(self.transcript.model_dump_json(), encoding="utf-8")
