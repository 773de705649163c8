"""`python -m benchmarks [NAME...]` runs each benchmark, or the named ones, in a process of its own."""

import subprocess
import sys

NAMES = [
    "learning",
    "backtesting",
    "deciding",
    "real",
    "universes",
    "evidence",
    "against_qlib",
    "pipeline",
    "scale",
    "reading",
    "reporting",
    "cluster",
    "calibration",
    "systems",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
