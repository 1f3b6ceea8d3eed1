"""A task's key: equal keys mean equal results."""

from __future__ import annotations

import json

from tasks import registry
from tasks.files import Files, hash_bytes
from tasks.plan import Step

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def key_of(step: Step, needed: Files, platform_id: str, structural: bool) -> str:
    """`needed` is the outputs of the tasks that the step needs."""
    keyed = {
        "stage": step.stage,
        "version": registry.stage(step.stage).version,
        "spec": step.spec,
        "inputs": step.inputs | needed,
        "loose": sorted(step.loose),
        "platform": platform_id,
        "structural": structural,
    }
    return hash_bytes(_canonical(keyed).encode())
