"""How fast logs are read and written: python -m benchmarks.reading [--large]

Each read is a fresh process, and its times include importing numpy, DuckDB and the reader.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np

from qmodel.files import write_table
from qmodel.trace.record import Recorder

READ = """
import sys, time
start = time.perf_counter()
from qmodel.trace.read import read_log
rows = len(read_log(sys.argv[1]))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(time.perf_counter() - start, time.process_time(), int(peak) / 1024, rows)
"""
NUMBERS = ", ".join(f"random() as x{n}" for n in range(10))
COMMAS = ", ".join(f"replace(random()::varchar, '.', ',') as x{n}" for n in range(10))
ROUNDED = ", ".join(f"round(100 * random(), 3) as x{n}" for n in range(10))
WORDS = "['go', 'left', 'stop'][range % 3 + 1] as action, ['sand', 'mud'][range % 7 % 2 + 1] as out"
DATES = "timestamp '2024-01-01' + to_milliseconds(range * 17) as time, random() as x"
WIDE = ", ".join(f"round(random(), 4) as x{n}" for n in range(500))
LOGS = [
    ("10 numbers, CSV", 100, NUMBERS, "format csv"),
    ("10 numbers, CSV", 100_000, NUMBERS, "format csv"),
    ("10 numbers, CSV", 1_000_000, NUMBERS, "format csv"),
    ("10 numbers of 5 digits, CSV", 1_000_000, ROUNDED, "format csv"),
    ("10 numbers, decimal commas", 100_000, COMMAS, "format csv, delimiter ';'"),
    ("10 numbers, Parquet", 100_000, NUMBERS, "format parquet"),
    ("10 numbers, JSON Lines", 100_000, NUMBERS, "format json"),
    ("2 words, CSV", 1_000_000, WORDS, "format csv"),
    ("a date and a number, CSV", 1_000_000, DATES, "format csv"),
    ("500 numbers, CSV", 20_000, WIDE, "format csv"),
]
LARGE = ("10 numbers, CSV", 10_000_000, NUMBERS, "format csv")


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def record(folder: Path, rows: np.ndarray) -> None:
    snapshots = [{f"x{n}": value for n, value in enumerate(row)} for row in rows.tolist()]
    with Recorder(folder) as recorder:

        def append() -> None:
            for row, values in enumerate(snapshots):
                recorder.append(row / 60, False, values, (), {"plug": 1.0})

        each = cpu_seconds(append) / len(rows)
    print(f"| record a row of {rows.shape[1]} numbers | {each * 1e6:.0f} µs |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also read ten million rows")
    logs = LOGS + [LARGE] * parser.parse_args().large
    print("| a row holds | rows | seconds | CPU seconds | peak MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        for name, rows, columns, form in logs:
            duckdb.execute(f"copy (select {columns} from range({rows})) to '{path}' ({form})")
            command = [sys.executable, "-c", READ, str(path)]
            runs = [subprocess.check_output(command) for _ in range(3 if rows < 10**6 else 1)]
            wall, cpu, peak, read = min([*map(float, run.split())] for run in runs)
            print(f"| {name} | {read:,.0f} | {wall:.2f} | {cpu:.2f} | {peak:,.0f} |", flush=True)
        rng = np.random.default_rng(0)
        print("\n| to | CPU time |\n| --- | --- |")
        record(Path(folder), rng.random((50_000, 5)))
        table = {"state": rng.choice(["s0", "s1"], 10**6), "probability": rng.random(10**6)}
        table["surprise"] = table["probability"] < 0.01
        seconds = cpu_seconds(lambda: write_table(path, table))
        print(f"| write a million rows of three columns | {seconds:.2f} s |")


if __name__ == "__main__":
    main()
