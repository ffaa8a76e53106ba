"""The commands and their options. Nothing heavy is imported, so that --help is instant."""

import argparse
from dataclasses import fields
from typing import Any, NoReturn

from qmodel.rules.published import Parameters
from qmodel.trace.options import LogOptions

_GOAL = "a state's id, or comparisons with commas: 'water.count >= 30, tap.on = 0'"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("qmodel", version("qmodel"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="qmodel", description="Learn how a world works by watching it.")
    top.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="say which"
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        # An option that is not given is left out, so that its default is the library's.
        return commands.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            argument_default=argparse.SUPPRESS,
        )

    run = command("run", "learn from a live world, or act in it")
    add = run.add_argument
    add(
        "world",
        metavar="WORLD",
        help="a scenario's name (sink, ball, kitchen, openarena, ...) or folder, a .blend file, "
        "gym:ID, or the tcp:// address of a running Blender",
    )
    add("-o", "--out", metavar="DIR", help="the output folder (out/WORLD)")
    add("--seed", type=int, metavar="N", help="the same seed gives the same run (0)")
    add("--teacher", metavar="FILE", help="play this teacher's script")
    add("--explore", action="store_true", help="experiment, with no teacher")
    add("--steps", type=int, metavar="N", help="take at most so many steps")
    add("--patience", type=float, metavar="S", help="stop when nothing is new for S seconds")
    add("--resume", metavar="DIR", help="add to an earlier run's trace and model")
    add("--model", metavar="MODEL", help="with --goal: the model to plan with")
    add("--goal", metavar="GOAL", help=_GOAL)
    add("--pictures", action="store_true", help="render each state for the report")
    add("--noise", type=float, metavar="SHARE", help="add sensor noise, such as 0.01")
    add("--clumsy", type=float, metavar="SHARE", help="make this share of actions fail")
    add("--keys", metavar="DIR", help="the CURVE keys for a Blender on another machine")
    _learning(run, plain=True)

    learn = command("learn", "learn state machines and rules from logs")
    learn.add_argument("log", nargs="+", metavar="LOG", help="CSV, TSV, Parquet or JSON Lines")
    learn.add_argument("-o", "--out", metavar="DIR", help="the output folder (out/LOG)")
    _learning(learn, plain=True)
    _reading(learn, derive=True)

    rules = command("rules", "find the regions and rules of logs")
    add = rules.add_argument
    add("log", nargs="+", metavar="LOG", help="CSV, TSV, Parquet or JSON Lines")
    add("--target", metavar="VAR", help="search deeply for the rules that predict this variable")
    add("--json", action="store_true", help="print JSON")
    add("--plot", metavar="FILE", help="plot each variable with its regions: .svg, .png or .pdf")
    add("--rule", type=int, metavar="N", help="with --rows: the rule's number in the list (1)")
    add("--rows", metavar="FILE", help="write the rows where that rule held and failed, as CSV")
    _learning(rules, plain=False)
    _reading(rules, derive=True)

    show = _with_model(command("show", "print or draw a model"))
    show.add_argument(
        "-o", "--out", metavar="FILE", help="write .txt, .dot, .svg, .png, .pdf, .html or .mmd"
    )

    check = _with_model(command("check", "follow a log with a model, and report surprises"))
    check.add_argument("log", nargs="+", metavar="LOG", help="a new log of the same machine")
    check.add_argument("--rows", metavar="FILE", help="write each row's states and probability")
    check.add_argument("--visits", metavar="FILE", help="write a row for each visit to a state")
    check.add_argument("-o", "--out", metavar="FILE", help="show the log and its alarms, as .html")
    check.add_argument(
        "--follow", action="store_true", help="watch a growing file, or standard input (-)"
    )
    check.add_argument("--json", action="store_true", help="print JSON")
    _reading(check)

    simulate = _with_model(command("simulate", "play a model on from the start of a log"))
    simulate.add_argument("log", metavar="LOG", help="a start, the times, and any actions")
    simulate.add_argument("-o", "--out", required=True, metavar="FILE", help="the CSV to write")
    _reading(simulate)

    plan = _with_model(command("plan", "print the likeliest plan for a goal"))
    plan.add_argument("--json", action="store_true", help="print JSON")
    _problem(plan, required=True)

    export = _with_model(command("export", "write a model as PDDL or Mermaid"))
    export.add_argument("--pddl", metavar="DIR", help="a domain and, with --goal, a problem")
    export.add_argument("--mermaid", metavar="FILE", help="a state diagram")
    _problem(export, required=False)

    addon = command("addon", "build the Blender extension")
    addon.add_argument("-o", "--out", metavar="DIR", help="where to put the zips (.)")
    return top


def _with_model(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    command.add_argument("model", metavar="MODEL", help="a model.json, or its folder")
    return command


def _problem(command: argparse.ArgumentParser, required: bool) -> None:
    command.add_argument("--goal", required=required, metavar="GOAL", help=_GOAL)
    command.add_argument(
        "--from",
        dest="start",
        metavar="START",
        help="written like a goal, or a log whose end is meant (where the trace began)",
    )
    _reading(command)


def _learning(command: argparse.ArgumentParser, plain: bool) -> None:
    methods = ("regions", "cluster", "landmark")
    command.add_argument("--method", choices=methods, help="how regions are found (regions)")
    if plain:
        command.add_argument("--plain", action="store_true", help="LearnQModel as published")
    group = command.add_argument_group("parameters of the cluster and landmark methods")
    for field in fields(Parameters):
        text = f"{field.metadata['help']} ({field.default})"
        group.add_argument(_flag(field.name), type=type(field.default), metavar="N", help=text)


def _reading(command: argparse.ArgumentParser, derive: bool = False) -> None:
    group = command.add_argument_group("reading a log, seldom needed")
    for field in fields(LogOptions):
        kind: dict[str, Any] = {"metavar": "X"}
        if field.default is False:
            kind = {"action": argparse.BooleanOptionalAction}
        elif field.default == ():
            kind = {"action": "append", "metavar": "LIST"}
        group.add_argument(_flag(field.name), help=field.metadata["help"], **kind)
    if derive:
        text = "add a variable, such as 'speed=length(vx, vy)'"
        group.add_argument("--derive", action="append", metavar="NAME=EXPR", help=text)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
