"""What each command calls and prints. Each returns its exit status."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from qmodel import api
from qmodel.errors import QModelError
from qmodel.files import write_atomically, write_table
from qmodel.model.storage import MODEL_FILE, to_json
from qmodel.outputs import ending_of, folder_for, keeping, protect
from qmodel.rules.published import Parameters
from qmodel.trace.derived import definitions
from qmodel.trace.options import LogOptions
from qmodel.trace.trace import Trace
from qmodel.views.text import model_text, printable, rules_text


def run(**options: Any) -> int:
    parameters = _parameters(options)
    done = api.run(parameters=parameters, **options)
    if done.reached is None:
        print(model_text(done.model))
    written = api.OUTPUTS if done.reached is None else ()
    print(printable("\n".join(["", *done.notes, _wrote(done.folder, "trace.csv", *written)])))
    return 130 if done.interrupted else int(done.reached is False)


def learn(log: list[str], out: str | None = None, **options: Any) -> int:
    folder = Path(out) if out else folder_for(log[0])
    protect(log, *(folder / name for name in api.OUTPUTS))
    parameters, trace = _parameters(options), _read(log, options)
    # Logs of one name in different places have the same default folder.
    with nullcontext() if out else keeping(folder / MODEL_FILE) as earlier:
        model = api.learn(trace, folder, parameters=parameters, **options)
    kept = [f"The earlier model is kept as {earlier}."] if earlier and earlier.exists() else []
    print(model_text(model))
    print(printable("\n".join(["", *kept, _wrote(folder, *api.OUTPUTS)])))
    return 0


def rules(
    log: list[str],
    json: bool = False,
    plot: str | None = None,
    rule: int | None = None,
    rows: str | None = None,
    **options: Any,
) -> int:
    ending = plot and ending_of(plot, ("svg", "png", "pdf"))
    if plot:
        protect(log, plot)
    if rows:
        protect(log, rows, kind="rule rows")
    if rule is not None and not rows:
        raise QModelError("--rule picks the rule whose rows are written. Add --rows FILE.")
    parameters, trace = _parameters(options), _read(log, options)
    found = api.find_rules(trace, parameters=parameters, **options)
    if plot:
        from qmodel.views.plot import plot_regions

        write_atomically(plot, plot_regions(trace, found, ending))  # type: ignore[arg-type]
    if rows:
        from qmodel.views.rows import rule_rows

        write_table(rows, rule_rows(trace, found, 0 if rule is None else rule - 1))
    print(to_json(found) if json else rules_text(found, trace.time_unit))
    return 0


def show(model: str, out: str | None = None) -> int:
    text = api.show(model, out)
    print(printable(f"Wrote {out}") if out else text)
    return 0


def check(json: bool = False, follow: bool = False, **options: Any) -> int:
    from qmodel.views.surprises import check_json, check_text

    if follow:
        return _follow(json, **options)
    checked = api.check(**options)
    _tell(checked.log.notes)
    print(to_json(check_json(checked)) if json else check_text(checked))
    return int(bool(checked.surprises))


def simulate(out: str, **options: Any) -> int:
    _tell(api.simulate(out=out, **options).notes)
    print(printable(f"Wrote {out}"))
    return 0


def plan(json: bool = False, **options: Any) -> int:
    from qmodel.views.plans import plan_json, plan_text

    found = api.plan(**options)
    print(to_json(plan_json(found)) if json else plan_text(found))
    return 0


def export(**options: Any) -> int:
    print(printable("\n".join(f"Wrote {path}" for path in api.export(**options))))
    return 0


def addon(**options: Any) -> int:
    print(printable("\n".join(f"Wrote {path}" for path in api.build_addon(**options))))
    return 0


def _follow(json: bool, model: str, log: list[str], **reading: Any) -> int:
    from qmodel.monitoring.monitor import Monitor
    from qmodel.views.surprises import alarm_json, alarm_line, count_text, unwatched_lines

    if len(log) > 1 or reading.keys() & {"rows", "visits", "out"}:
        raise QModelError(
            "--follow watches one log, and writes no file. Check a whole log for that."
        )
    monitor, found, told = Monitor(api.load(model)), 0, False
    for alarms in api.follow(monitor, log[0], **reading):
        if monitor.rows and not told:
            told = True
            _tell(unwatched_lines(monitor.unwatched))
        for alarm in (alarm for alarm in alarms if alarm.opens):
            found += 1
            line = (
                to_json(alarm_json(alarm), indent=-1) if json else alarm_line(alarm, monitor.model)
            )
            print(line if json else printable(line), flush=True)
    _tell([count_text(found, monitor.rows)])
    return int(bool(found))


def _take(options: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Remove the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _parameters(options: dict[str, Any]) -> Parameters:
    return Parameters(**_take(options, Parameters))


def _read(log: list[str], options: dict[str, Any]) -> Trace:
    trace = api.read(log, definitions(options.pop("derive", ())), **_take(options, LogOptions))
    _tell(trace.notes)
    return trace


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(printable(note), file=sys.stderr)


def _wrote(folder: Path, *names: str) -> str:
    return f"Wrote {', '.join(names)} in {folder}"
