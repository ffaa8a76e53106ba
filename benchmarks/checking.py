"""The speed of checking, and what setting the limits adds to learning, in CPU time.

    python -m benchmarks.checking

The log is the workshop's with ten variables, in memory.
"""

import time

import qmodel
from benchmarks.measure import table
from benchmarks.speed import noisy
from qmodel.monitoring.calibration import calibrate

ROWS, TRAINING, SINGLY = 500_000, 20_000, 10_000


def seconds(work, times=3):
    """The least of a few runs."""
    found = []
    for _ in range(times):
        start = time.process_time()
        work()
        found.append(time.process_time() - start)
    return min(found)


def main():
    trace = qmodel.read(noisy(ROWS, 11))
    training = trace.rows(0, TRAINING)
    model = qmodel.learn(training)
    done = {row: [action] for action, rows in trace.actions.items() for row in rows.tolist()}
    rows = [
        ({name: float(values[row]) for name, values in trace.variables.items()}, done.get(row, []))
        for row in range(SINGLY)
    ]

    def singly(watcher):
        for row in rows:
            watcher.see(*row)

    def in_blocks(size):
        monitor = qmodel.Monitor(model)
        for start in range(0, SINGLY, size):
            monitor.follow(trace.rows(start, start + size))

    speeds = {
        "check": ROWS / seconds(lambda: qmodel.check(model, trace)),
        "Monitor, blocks of 100": SINGLY / seconds(lambda: in_blocks(100)),
        "Monitor, single rows": SINGLY / seconds(lambda: singly(qmodel.Monitor(model)), 2),
        "Monitor, single rows, batch=100": SINGLY
        / seconds(lambda: singly(qmodel.Monitor(model, 100))),
        "Tracker, single rows": SINGLY / seconds(lambda: singly(qmodel.Tracker(model)), 2),
    }
    header = [f"{len(trace.variables)} variables", "rows a second"]
    print(table(header, [[name, f"{speed:,.0f}"] for name, speed in speeds.items()]))
    limits, whole = (
        seconds(lambda: calibrate(model, training)),
        seconds(lambda: qmodel.learn(training), 1),
    )
    print(f"\nSetting the limits adds {limits / (whole - limits):.0%} to learning.")


if __name__ == "__main__":
    main()
