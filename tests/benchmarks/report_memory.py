"""The peak memory of `bench report --html` on 120,000 attempts, with short transcripts and with long ones."""

import json
import os
import subprocess
import sys
import tempfile

from tests.bench.synthetic import study

TASKS, REPEATS = 1000, 20  # for each of two models in three arms
LIMIT = 1.1


def measure(length):
    """The attempts go through a pipe, so that gigabytes need no disk."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "stategate.cli", "bench", "report", "/dev/stdin", "--html", f"{folder}/r.html"]
        report = subprocess.Popen([*command, "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        size = sum(report.stdin.write(json.dumps(each) + "\n") for each in study(TASKS, REPEATS, "x" * length))
        report.stdin.close()
        attempts = sum(json.loads(line)["attempts"] for line in report.stdout)
        _, status, used = os.wait4(report.pid, 0)
    assert (status, attempts) == (0, 120_000)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{size / 1e6:,.0f} MB of attempts: peak {peak:.0f} MB, {used.ru_utime + used.ru_stime:.1f} s of CPU")
    return peak


if __name__ == "__main__":
    short, long = measure(100), measure(20_000)
    print(f"ratio {long / short:.2f} (limit {LIMIT})")
    sys.exit(long / short > LIMIT)
