"""`farm build`, `wait`, `retry` and `cancel`."""

# Annotations are not postponed here: Typer would have to compile each of them at every start.
import shlex
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from farm.api import DEFAULT_OUT, Farm
from farm.cli.console import note, say, say_json, say_table
from farm.cli.flags import BatchId, Broker, Home, Json, Out, Slots, StoreUrl, variables
from farm.cli.progress import showing_progress
from farm.cli.summary import summary
from farm.options import BuildOptions
from farm.settings import redact
from tasks.ascend.chips import FAMILIES, HOST
from tasks.core.userfile import split_list, validate
from tasks.errors import InputError

app = typer.Typer()

Detach = Annotated[bool, typer.Option("--detach", help="Submit, print the batch's id and return. Needs a broker.")]


class Profile(str, Enum):
    fast = "fast"
    release = "release"


class WheelMode(str, Enum):
    never = "never"
    cache = "cache"
    always = "always"


def _listed(metavar: str, text: str, usual: Iterable[str] = ()) -> object:
    return typer.Option(metavar=metavar, help=text, show_default=False, autocompletion=lambda: list(usual))


@app.command(epilog="Example: farm build ops/ --chip 910b,950 --out dist")
def build(
    targets: Annotated[
        list[Path], typer.Argument(metavar="TARGET...", help="Operator sets, folders of them, or batch files.")
    ],
    arch: Annotated[
        list[str] | None,
        _listed(
            "A,B", "Architectures, such as dav-2201, or host for the CPU.", [HOST, *dict.fromkeys(FAMILIES.values())]
        ),
    ] = None,
    chip: Annotated[
        list[str] | None, _listed("C,D", "Chips, such as 910b, whose architectures are built.", FAMILIES)
    ] = None,
    out: Out = Path(DEFAULT_OUT),
    only: Annotated[list[str] | None, _listed("GLOB", "Only these entries, in a wheel marked partial.")] = None,
    case: Annotated[list[str] | None, _listed("GLOB", "Only the cases with these names.")] = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="Skip cases that have passed with the same inputs, SoC, driver and CANN.")
    ] = False,
    fail_flaky: Annotated[bool, typer.Option("--fail-flaky", help="Fail a case that needed a second try.")] = False,
    env: Annotated[
        list[str] | None, _listed("NAME[=VALUE]", "A variable for the build; without a value, as this shell has it.")
    ] = None,
    define: Annotated[
        list[str] | None, _listed("NAME=VALUE", "A CMake -D for the projects that the farm configures.")
    ] = None,
    profile: Annotated[
        Profile | None, typer.Option(help="fast: standalone executables only. release: those and wheels.")
    ] = None,
    wheel_mode: Annotated[WheelMode | None, typer.Option(help="Build wheels never, unless cached, or always.")] = None,
    reuse_wheel: Annotated[Path | None, typer.Option(metavar="WHL", help="Check and deliver this wheel.")] = None,
    package: Annotated[str | None, typer.Option(metavar="NAME", help="The name of a generated package.")] = None,
    package_version: Annotated[str | None, typer.Option(metavar="V", help="A generated package's version.")] = None,
    blocks: Annotated[str | None, typer.Option(metavar="N", help="A kernel set's blocks, or vector_cores.")] = None,
    platform: Annotated[list[str] | None, _listed("KEY=VALUE", "Chooses among platforms, as in cann=9.1.")] = None,
    matrix: Annotated[bool, typer.Option("--matrix", help="Build on every platform that matches.")] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds that one tool run may take. Default: 600.")
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Higher runs first, from -1000 to 1000. Default: 0.")] = None,
    worker_wait: Annotated[
        float | None, typer.Option(metavar="S", help="Wait for a capable worker. Default: 600; 0 on the local farm.")
    ] = None,
    device_wait: Annotated[
        float | None, typer.Option(metavar="S", help="Wait for a matching NPU. Default: 600; 0 on the local farm.")
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Run every task, even if it is cached.")] = False,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Cancel the rest at the first failure.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would run, and run nothing.")] = False,
    name: Annotated[str | None, typer.Option(help="What `farm status` and the dashboard call the batch.")] = None,
    detach: Detach = False,
    slots: Slots = None,
    as_json: Json = False,
    broker: Broker = None,
    store: StoreUrl = None,
    home: Home = None,
) -> None:
    """Build operator sets, and run a batch file's cases."""
    given: dict[str, object] = {
        "arches": arch or (),
        "chips": chip or (),
        "only": only or (),
        "env": variables(env or []),
        "defines": _defines(define or []),
        "name": name,
        "timeout": timeout,
    }
    given |= {"slots": slots, "no_cache": no_cache, "fail_fast": fail_fast, "priority": priority, "matrix": matrix}
    given |= {"profile": profile and profile.value, "wheel_mode": wheel_mode and wheel_mode.value}
    given |= {"cases": case or (), "changed": changed, "fail_flaky": fail_flaky}
    given |= {"reuse_wheel": reuse_wheel, "package": package, "version": package_version, "blocks": blocks}
    given |= {"worker_wait": worker_wait, "device_wait": device_wait, "platform": _selector(platform or [])}
    options = validate(given, BuildOptions, "the command line")
    if reuse_wheel and wheel_mode in (WheelMode.never, WheelMode.always):
        raise InputError(f"--reuse-wheel contradicts --wheel-mode {wheel_mode.value}. Drop one of them.")
    with Farm(broker, store, home) as farm:
        _refuse_local_detach(farm, detach)
        if dry_run:
            return _show_preview(farm, targets, options, out, as_json)
        batch = farm.submit(targets, options, None if detach else out)
        return _announce(batch, broker, out, as_json) if detach else _follow(farm, batch, out, slots, as_json, broker)


@app.command(epilog="Example: farm wait b3f09c2d1e --out dist")
def wait(
    batch: BatchId,
    out: Out = Path(DEFAULT_OUT),
    slots: Slots = None,
    as_json: Json = False,
    broker: Broker = None,
    store: StoreUrl = None,
    home: Home = None,
) -> None:
    """Follow a batch, then deliver it as `build` does."""
    with Farm(broker, store, home) as farm:
        _follow(farm, batch, out, slots, as_json, broker)


@app.command(epilog="Example: farm retry b3f09c2d1e")
def retry(
    batch: BatchId,
    out: Out = Path(DEFAULT_OUT),
    detach: Detach = False,
    slots: Slots = None,
    as_json: Json = False,
    broker: Broker = None,
    store: StoreUrl = None,
    home: Home = None,
) -> None:
    """Run again the tasks of a batch that did not pass.

    It uses the same snapshot: after an edit, use `build`."""
    with Farm(broker, store, home) as farm:
        _refuse_local_detach(farm, detach)
        note(f"{farm.retry(batch)} task(s) of batch {batch} will run again")
        return _announce(batch, broker, out, as_json) if detach else _follow(farm, batch, out, slots, as_json, broker)


@app.command(epilog="Example: farm cancel b3f09c2d1e")
def cancel(
    batch: BatchId, as_json: Json = False, broker: Broker = None, store: StoreUrl = None, home: Home = None
) -> None:
    """Cancel a batch, and kill the tools that it is running."""
    with Farm(broker, store, home) as farm:
        cancelled = farm.cancel(batch)
    if as_json:
        say_json({"schema": 1, "batch": batch, "cancelled": cancelled})
    else:
        say(f"cancelled {cancelled} task(s) of batch {batch}" if cancelled else f"batch {batch} had ended already")


def _defines(given: list[str]) -> dict[str, str]:
    if bare := [item for item in given if "=" not in item]:
        raise InputError(f"--define {bare[0]}: write NAME=VALUE, as in --define SCENARIO_NUM=1.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in given)}


def _selector(pairs: list[str]) -> dict[str, str]:
    selector = {}
    for pair in split_list(pairs):
        key, _, value = pair.partition("=")
        if not value.strip():
            raise InputError(
                f"--platform {pair}: write KEY=VALUE, as in cann=9.1. `farm workers` shows what is offered."
            )
        selector[key.strip().lower()] = value.strip()
    return selector


def _refuse_local_detach(farm: Farm, detach: bool) -> None:
    if detach and farm.is_local:
        raise InputError("--detach needs a broker, since the local farm stops with this command. Set FARM_BROKER.")


def _way_back(batch: str, broker: str | None, out: Path) -> str:
    words = ["farm", "wait", batch, *(["--out", str(out)] if out != Path(DEFAULT_OUT) else [])]
    return shlex.join([*words, *(["--broker", redact(broker)] if broker else [])])


def _announce(batch: str, broker: str | None, out: Path, as_json: bool) -> None:
    if as_json:
        say_json({"batch": batch})
    else:
        say(batch)
        note(f"follow it with: {_way_back(batch, broker, out)}")


def _follow(farm: Farm, batch: str, out: Path, slots: int | None, as_json: bool, broker: str | None) -> None:
    try:
        with showing_progress() as on_progress:
            report = farm.wait(batch, out, on_progress, slots=slots)
    except KeyboardInterrupt:
        if not farm.is_local:
            note(f"detached: the batch goes on. Come back with `{_way_back(batch, broker, out)}`,")
            note(f"or stop it with `farm cancel {batch}`.")
            if as_json:
                say_json({"batch": batch})
            raise typer.Exit(1) from None
        farm.cancel(batch)
        report = farm.wait(batch, out)
    text = "\n".join(summary(report, out))
    if as_json:
        note(text)
        print(report.to_json(), flush=True)
    else:
        say(text)
    raise typer.Exit(report.exit_status)


def _show_preview(farm: Farm, targets: list[Path], options: BuildOptions, out: Path, as_json: bool) -> None:
    preview = farm.preview(targets, options, out)
    faults = [task.error for task in preview.tasks if task.error]
    if as_json:
        say_json(preview.model_dump(by_alias=True))
    else:
        rows = [
            [
                task.would,
                task.stage,
                task.set,
                f"{task.entry} ({task.source})" if task.source else task.entry,
                task.arch,
            ]
            for task in preview.tasks
        ]
        say_table(["WOULD", "STAGE", "SET", "ENTRY", "ARCH"], rows)
        counts: Counter[str] = Counter(task.would for task in preview.tasks)
        others = {"wait": "with no capable worker", "invalid": "invalid", "skip": "to skip"}
        more = "".join(f", {counts[would]} {words}" for would, words in others.items() if counts[would])
        more += "; a `maybe` is cached if its inputs come out as before" * bool(counts["maybe"])
        more += "; the compiles of a set are known once its bind has run" * any(t.expands for t in preview.tasks)
        say(f"dry run: {counts['run'] + counts['maybe']} to run, {counts['cached']} cached{more}")
    for text in (*preview.notes, *(f"error: {fault}" for fault in faults)):
        note(text)
    raise typer.Exit(2 if faults else 0)
