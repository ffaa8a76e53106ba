"""The flow from a world or a log to a model and its uses. Each command is one function here.

A `log` is a path, a pandas or polars frame, a dict of arrays, or a list of these. The further
keywords, `reading`, are the fields of LogOptions. Each function imports only what it needs, since
most runs are short and importing is much of their time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qmodel.errors import QModelError, suggest
from qmodel.files import write_atomically, write_table, write_together, writing
from qmodel.model.logs import read_for, require_clock
from qmodel.model.model import Model
from qmodel.model.storage import MODEL_FILE, load_model, to_json
from qmodel.outputs import claim, ending_of, keeping, protect
from qmodel.rules.published import PUBLISHED, Parameters
from qmodel.rules.rule import RuleSet
from qmodel.trace.options import LogOptions
from qmodel.trace.trace import Trace

if TYPE_CHECKING:
    import networkx as nx

    from qmodel.learning.assembly import Learned
    from qmodel.monitoring.alarms import Alarm
    from qmodel.monitoring.monitor import Monitor
    from qmodel.monitoring.surprises import Check
    from qmodel.planning.planner import Plan
    from qmodel.trace.rewriting import Columns
    from qmodel.worlds.world import World

Place = str | Path
METHODS = ("regions", "cluster", "landmark")
REPORT = "report.html"
OUTPUTS = (MODEL_FILE, "model.dot", "model.svg", REPORT)


@dataclass(frozen=True)
class Run:
    folder: Path
    model: Model
    rows: int
    """In the folder's trace.csv."""
    reached: bool | None = None
    """Whether the goal was, if there was one."""
    interrupted: bool = False
    notes: tuple[str, ...] = ()


def read(log: object, derive: Mapping[str, str] | None = None, **reading: Any) -> Trace:
    """The log in memory, with any derived variables. Its `notes` say how it was read."""
    from qmodel.trace import derived
    from qmodel.trace.read import read_log

    trace = log if isinstance(log, Trace) else read_log(log, LogOptions(**reading))
    return derived.derive(trace, derive or {})


def load(model: Model | Place) -> Model:
    """Open a model.json, or the one in an output folder."""
    return model if isinstance(model, Model) else load_model(model)


def find_rules(
    log: object,
    *,
    target: str | None = None,
    method: str = "regions",
    parameters: Parameters = PUBLISHED,
    **reading: Any,
) -> RuleSet:
    """Each variable's regions and the rules between them, or the rules that predict `target`."""
    _require_method(method, parameters)
    trace = read(log, **reading)
    if target is not None:
        from qmodel.rules.target import target_rules

        if method != "regions":
            raise QModelError("--target has a search of its own. Leave out --method.")
        return target_rules(trace, target)
    if method == "cluster":
        from qmodel.rules.cluster import cluster_rules

        return cluster_rules(trace, parameters)
    if method == "landmark":
        from qmodel.rules.landmark import landmark_rules

        return landmark_rules(trace, parameters)
    from qmodel.rules import search

    return search.find_rules(trace)


def learn(
    log: object,
    out: Place | None = None,
    *,
    method: str = "regions",
    parameters: Parameters = PUBLISHED,
    plain: bool = False,
    **reading: Any,
) -> Model:
    """Learn from logs. With `out`, write the model, its graph and the report in that folder."""
    if out is not None:
        protect(log, *(Path(out) / name for name in OUTPUTS))
    with nullcontext() if out is None else claim(Path(out)):
        trace = read(log, **reading)
        learned = _learn(trace, method, parameters, plain)
        if out is not None:
            _write_folder(Path(out), learned, trace)
    return learned.model


def run(
    world: World | Place,
    out: Place | None = None,
    *,
    seed: int = 0,
    teacher: Place | None = None,
    explore: bool = False,
    steps: int | None = None,
    resume: Place | None = None,
    model: Model | Place | None = None,
    goal: str | None = None,
    patience: float | None = None,
    pictures: bool = False,
    noise: float = 0,
    clumsy: float = 0,
    keys: Place | None = None,
    method: str = "regions",
    parameters: Parameters = PUBLISHED,
    plain: bool = False,
) -> Run:
    """Learn from a live world, with a teacher or by exploring; or act in it to reach a goal.

    The world is always closed. Ctrl-C ends the watching, and the model so far is written.
    """
    from qmodel.agent.script import Script
    from qmodel.agent.session import Session
    from qmodel.worlds.catalogue import find_scenario

    _require_method(method, parameters)
    if (model is None) != (goal is None):
        raise QModelError("--model and --goal go together. Give both.")
    if goal is not None and (explore or resume):
        raise QModelError(
            "A run with --goal acts and does not learn. Explore or resume in another."
        )
    if any(number is not None and not number > 0 for number in (steps, patience)) or seed < 0:
        raise QModelError("--steps and --patience must be above 0, and --seed not below it.")
    scenario = find_scenario(world, noise, clumsy, Path(keys) if keys else None)
    folder = Path(out or resume or Path("out") / (scenario.name + "-goal" * (goal is not None)))
    lesson = teacher or (None if explore or goal is not None else scenario.teacher)
    script = Script.read(Path(lesson)) if lesson else None
    if goal is None:
        protect(lesson, *(folder / name for name in OUTPUTS))
    given = None if model is None else load(model)

    with claim(folder), scenario.open() as live, closing(Session(live, folder, resume)) as session:
        if given is not None and goal is not None:
            reached, notes = session.pursue(given, goal, script, seed, steps)
            return Run(folder, given, len(session), reached, session.interrupted, notes)
        session.learn(script, explore, seed, steps, patience, _draw)
        pictures = pictures and not session.interrupted
        if not pictures:
            live.close()
        trace = read(session.path)
        learned = _learn(trace, method, parameters, plain)
        _write_folder(folder, learned, trace)
        if pictures:  # Rendering is slow, and may be interrupted.
            report = _report(learned, trace, session.pictures(learned, trace))
            write_atomically(folder / REPORT, report)
    return Run(folder, learned.model, len(trace), None, session.interrupted, session.notes)


def show(model: Model | Place, out: Place | None = None) -> str:
    """The model in words. With `out`, also a file of the kind that its ending names."""
    from qmodel.views.text import model_text

    opened = load(model)
    if out is not None:
        ending = ending_of(out, _ENDINGS)
        protect(model, out)
        write_atomically(out, _render(opened, ending))
    return model_text(opened)


def check(
    model: Model | Place,
    log: object,
    rows: Place | None = None,
    *,
    visits: Place | None = None,
    out: Place | None = None,
    **reading: Any,
) -> Check:
    """Follow a log with a model, and find what is surprising.

    `rows` and `visits` are CSV files, and `out` is the report with the log and its alarms.
    """
    from qmodel.monitoring.surprises import check_log

    if out is not None:
        ending_of(out, ["html"])
        protect(log, out)
        if Path(out).resolve() in [Path(other).resolve() for other in (rows, visits) if other]:
            raise QModelError(f"Two outputs are named {out}. Give each its own.")
    if rows is not None:
        protect(log, rows, kind="check rows")
    if visits is not None:
        protect(log, visits, kind="visits")
        if rows is not None and Path(rows).resolve() == Path(visits).resolve():
            raise QModelError("--rows and --visits name the same file. Give each its own.")
    opened = load(model)
    checked = check_log(opened, read_for(opened, log, reading))
    if rows is not None:
        write_table(rows, checked.columns())
    if visits is not None:
        write_table(visits, checked.visits())
    if out is not None:
        from qmodel.views.report import report

        write_atomically(out, report(opened, checked.trace, checked.track.states, check=checked))
    return checked


def follow(monitor: Monitor, log: Place, **reading: Any) -> Iterator[list[Alarm]]:
    """The alarms of a growing file, or of standard input (`-`), for each block as it comes."""
    from qmodel.trace.feed import blocks

    for block in blocks(log, lambda copy: read_for(monitor.model, copy, reading)):
        if isinstance(block, Trace):
            require_clock(monitor.model, block)
            yield monitor.take(block)[0]
        else:
            yield monitor.wait(block)
    yield monitor.close()


def simulate(
    model: Model | Place, log: object, out: Place | None = None, **reading: Any
) -> Columns:
    """The log's columns, with each episode's variables played on from their last filled cell.

    Their `notes` say what was not played. `out` is a CSV file.
    """
    from qmodel.model import simulation
    from qmodel.monitoring.visits import likeliest_alone
    from qmodel.trace.rewriting import Original

    if isinstance(log, list | tuple) and len(log) > 1:
        raise QModelError("A simulation writes one log again. Give the logs one at a time.")
    if out is not None:
        protect([model, *(log if isinstance(log, list | tuple) else [log])], out, kind="simulation")
    opened, originals = load(model), list[Original]()
    trace = read_for(opened, log, reading, simulation.needs(opened), originals)
    require_clock(opened, trace)
    played = simulation.simulate(opened, trace, partial(likeliest_alone, opened))
    columns = (originals or [Original.of_trace(trace)])[0].with_values(played)
    if out is not None:
        # Nothing tells an earlier simulation from a real log.
        with writing(out), keeping(Path(out)) as earlier:
            write_table(out, columns.for_writing())
        if earlier and earlier.exists():
            columns.notes += (f"The earlier {out} is kept as {earlier}.",)
    return columns


def plan(model: Model | Place, goal: str, start: object = None, **reading: Any) -> Plan:
    """The likeliest plan. `start` is written like a goal, or is a log, whose end is meant."""
    from qmodel.planning.planner import find_plan

    opened = load(model)
    return find_plan(opened, goal, _start(opened, start, reading))


def export(
    model: Model | Place,
    *,
    pddl: Place | None = None,
    mermaid: Place | None = None,
    goal: str | None = None,
    start: object = None,
    **reading: Any,
) -> list[Path]:
    """Write a PDDL domain, and with a goal a problem, in a folder; or a Mermaid state diagram."""
    opened, files = load(model), {}
    if pddl is None and mermaid is None:
        raise QModelError("Say what to export: --pddl DIR or --mermaid FILE.")
    if mermaid is not None:
        protect(start, mermaid, kind="mmd")
        files[Path(mermaid)] = _render(opened, "mmd")
    if pddl is not None:
        from qmodel.planning.pddl import to_pddl

        texts = to_pddl(opened, goal, _start(opened, start, reading))
        protect(start, *(Path(pddl) / name for name in texts))
        files |= {Path(pddl) / name: text for name, text in texts.items()}
    write_together(files.items())
    return list(files)


def to_networkx(model: Model | Place) -> nx.MultiDiGraph[str]:
    """A node for each state, and an edge for each transition."""
    from qmodel.views import network

    return network.to_networkx(load(model))


def build_addon(out: Place = ".") -> list[Path]:
    """Build the Blender extension's zips."""
    from qmodel.worlds.extension import build_extension

    return build_extension(Path(out))


def _require_method(method: str, parameters: Parameters) -> None:
    if method not in METHODS:
        raise QModelError(f"There is no method {method!r}. {suggest(method, METHODS)}")
    if method == "regions" and parameters != PUBLISHED:
        raise QModelError("The default method has no parameters. Add --method cluster or landmark.")


def _learn(trace: Trace, method: str, parameters: Parameters, plain: bool) -> Learned:
    from qmodel.learning.learn import learn_systems
    from qmodel.learning.plain import learn_plain
    from qmodel.learning.stepwise import with_steps
    from qmodel.monitoring.calibration import calibrate

    rules = find_rules(trace, method=method, parameters=parameters)
    learned = with_steps((learn_plain if plain else learn_systems)(trace, rules), trace, keep=plain)
    learned.model.reading = replace(trace.reading, units=trace.units)
    calibrate(learned.model, trace)
    return learned


def _start(model: Model, start: object, reading: Mapping[str, Any]) -> str | Trace | None:
    from os.path import isfile

    if start is None or (isinstance(start, str) and not isfile(start)):  # noqa: PTH113
        return start
    return read_for(model, start, reading)


_ENDINGS = ("txt", "dot", "svg", "png", "pdf", "html", "mmd")


def _render(model: Model, ending: str) -> str | bytes:
    if ending == "txt":
        return show(model) + "\n"
    if ending == "html":
        from qmodel.views.report import report

        return report(model)
    if ending == "mmd":
        from qmodel.views.mermaid import to_mermaid

        return to_mermaid(model)
    from qmodel.views.graph import draw, to_dot

    return to_dot(model) if ending == "dot" else draw(model, ending)  # type: ignore[arg-type]


def _draw(model: Model) -> bytes:
    from qmodel.views.graph import draw

    return draw(model, "png")


def _write_folder(folder: Path, learned: Learned, trace: Trace) -> None:
    def contents() -> Iterator[str | bytes]:
        yield to_json(learned.model) + "\n"
        yield from (_render(learned.model, ending) for ending in ("dot", "svg"))
        yield _report(learned, trace, {})

    paths = [folder / name for name in OUTPUTS]
    files = zip(paths, contents(), strict=True)
    if not any(path.exists() for path in paths[1:]):
        # With nothing for it to disagree with, the model is kept even if drawing fails.
        write_together([next(files)])
    write_together(files)


def _report(learned: Learned, trace: Trace, pictures: dict[str, bytes]) -> str:
    from qmodel.views.report import report

    return report(learned.model, trace, learned.states, pictures)
