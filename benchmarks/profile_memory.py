"""Peak memory and time of `farm profile read` on a generated op_summary: python benchmarks/profile_memory.py"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT_MB = 200
PIPES = [f"aic_{pipe}" for pipe in ("mac", "scalar", "mte1", "mte2", "fixpipe")]
PIPES += [f"aiv_{pipe}" for pipe in ("vec", "scalar", "mte2", "mte3")]


def write_summary(path: Path, rows: int, kernels: int) -> None:
    chance = random.Random(0)
    headings = ["Device_id", "Task ID", "Op Name", "OP Type", "Task Type", "Task Start Time(us)", "Task Duration(us)"]
    headings += ["Input Shapes", *(f"{pipe}_{what}" for pipe in PIPES for what in ("time(us)", "ratio"))]
    metrics = [",".join(f"{chance.random():.3f}" for _ in range(2 * len(PIPES))) for _ in range(97)]
    with path.open("w") as stream:
        print(*headings, sep=",", file=stream)
        for row in range(rows):
            launch = f"0,{row},aclnnAdd_AddAiCore_Add{row % kernels},Add,AI_VECTOR_CORE,17890000{row:08}.125\t"
            stream.write(f'{launch},{chance.uniform(1, 99):.3f},"""128,192;192""",{metrics[row % 97]}\n')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--kernels", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "op_summary.csv")
        write_summary(path, options.rows, options.kernels)
        size = path.stat().st_size
        started = time.monotonic()
        farm = Path(sys.executable).with_name("farm")
        answer = subprocess.run([farm, "profile", "read", path, "--json"], check=True, stdout=subprocess.PIPE)
        seconds = time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * 1024 / 1e6
    profile = json.loads(answer.stdout)
    print(
        f"{profile['launches']:,} launches of {len(profile['kernels']):,} kernels ({size / 1e6:.0f} MB of CSV): "
        f"peak {peak:.0f} MB (limit {LIMIT_MB}), {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    )
    return 0 if peak < LIMIT_MB and profile["launches"] == options.rows else 1


if __name__ == "__main__":
    sys.exit(main())
