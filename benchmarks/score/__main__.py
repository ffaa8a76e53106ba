"""Score the learner: a line for each task, then each kind of work against its target.

    python -m benchmarks.score DATA 'hybrid/clean/*' 'robust/tank-601/*'

A dash is a figure that the model does not give. `simulate` and the thresholds are errors; all other
scores are best at 1. The seconds are the CPU time of learning.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.score import alarms, automata, public, robustness, simulated, thresholds
from benchmarks.score.summary import summary
from benchmarks.score.task import Line, Task

COLUMNS = "{:40}{:>7}{:>6}{:>7}{:>7}  {}"


def all_tasks(data: Path) -> list[Task]:
    return [
        *automata.tasks(data),
        *public.tasks(data),
        *thresholds.tasks(data),
        *robustness.tasks(),
        *sorted(simulated.tasks(data), key=lambda task: task.name),
        *alarms.tasks(data),
    ]


def written(line: Line) -> str:
    scores = ", ".join(f"{n} {s:.3f}".replace(" nan", " -") for n, s in line.scores.items())
    sizes = line.systems, line.modes, line.states, f"{line.seconds:.1f}"
    notes = f"  ({'; '.join(line.notes)})" if line.notes else ""
    return COLUMNS.format(line.name, *sizes, scores + notes)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.score",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("data", type=Path, help="the folder with hybrid/, public/ and blender/")
    parser.add_argument("names", nargs="*", default=["*"], help="globs of the tasks to run")
    parser.add_argument("--aside", action="store_true", help="run the third that is set aside")
    parser.add_argument("--jobs", type=int, default=1, help="how many tasks to run at once")
    options = parser.parse_intermixed_args()
    if not (options.data / "hybrid").is_dir():
        parser.error(f"{options.data} has no hybrid/. Give the folder of the logs.")
    tasks = [task for task in all_tasks(options.data) if task.aside == options.aside]
    chosen = [task for task in tasks if any(fnmatchcase(task.name, n) for n in options.names)]
    if not chosen:
        parser.error(f"No task matches. There are: {' '.join(task.name for task in tasks)}")

    print(COLUMNS.format("task", "systems", "modes", "states", "s", "scores"))
    lines = []
    with ProcessPoolExecutor(options.jobs) as pool:
        # One job runs in this process, where a debugger or a profiler sees it.
        for line in (pool.map if options.jobs > 1 else map)(Task.run, chosen):
            print(written(line), flush=True)
            lines.append(line)
    print("", *summary(lines), sep="\n")


if __name__ == "__main__":
    main()
