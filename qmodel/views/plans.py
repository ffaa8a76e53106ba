"""A plan, in words and as JSON."""

from typing import Any

from qmodel.model import words
from qmodel.model.model import Quality
from qmodel.perception.space import Interval
from qmodel.planning.planner import Branch, Plan, Step


def plan_text(plan: Plan) -> str:
    starts = [
        label if len(plan.start) == 1 else f"{label} ({words.percent(chance)})"
        for label, chance in plan.start
    ]
    lines = [f"Goal: {plan.goal}", f"From: {words.listed(starts, 4, ' or ')}", ""]
    for number, step in enumerate(plan.steps, 1):
        unsure = (
            f", expecting {_news(step)}" if step.action and step.otherwise and step.until else ""
        )
        lines.append(f"{number:>2}. {_step_text(step, plan)}{unsure}")
        lines += (f"      {_branch_text(branch, plan)}" for branch in step.otherwise)
    if not plan.steps:
        lines.append("The goal holds already.")
    summary = f"Chance of success: {words.percent(plan.chance)}"
    if plan.chance - plan.straight_chance > 0.01:
        summary += f" ({words.percent(plan.straight_chance)} that every step goes as listed)"
    return "\n".join(map(words.one_line, [*lines, "", summary]))


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "goal": plan.goal,
        "start": [{"label": label, "probability": chance} for label, chance in plan.start],
        "steps": [_step_json(step, plan) for step in plan.steps],
        "probability": plan.chance,
        "straight_probability": plan.straight_chance,
        "duration": plan.duration,
        "time_unit": plan.time_unit,
    }


def _step_json(step: Step, plan: Plan) -> dict[str, Any]:
    return {
        "action": step.action,
        "text": _step_text(step, plan),
        **_turn_json(step),
        "otherwise": [
            {
                **_turn_json(branch.instead),
                "steps": [_step_json(each, plan) for each in branch.steps],
                "resume": branch.resume,
                "lost": branch.lost,
            }
            for branch in step.otherwise
        ],
    }


def _turn_json(step: Step) -> dict[str, Any]:
    until = [
        {"variable": name, "region": quality.region, "trend": quality.trend}
        for name, quality in step.until.items()
        if quality
    ]
    return {
        "duration": step.duration,
        "until": until,
        "states": list(step.states),
        "probability": step.chance,
    }


def _step_text(step: Step, plan: Plan) -> str:
    if step.action is not None:
        watch = step.otherwise and step.duration
        return f"{step.action}, and watch for {_time(step, plan)}" if watch else step.action
    wait = f"wait about {_time(step, plan)}"
    if step.until:
        return f"{wait}, until {_news(step)}"
    return f"{wait}, to see that nothing changes" if step.otherwise else wait


def _branch_text(branch: Branch, plan: Plan) -> str:
    instead = branch.instead
    if instead.until:
        sign = f"instead {_news(instead)}"
    else:
        sign = "nothing changes" + ("" if instead.action else f" in {_time(instead, plan)}")
    todo = [_step_text(step, plan) for step in branch.steps]
    if branch.resume is not None:
        todo.append(f"go to step {branch.resume + 1}")
    else:
        todo.append("no way on is known" if branch.lost else "done")
    return f"if {sign} ({words.percent(instead.chance)}): {words.listed(todo, 8, '; ')}"


def _news(step: Step) -> str:
    return " and ".join(_sight_text(*pair) for pair in step.until.items())


def _sight_text(name: str, quality: Quality | None) -> str:
    region = quality and not quality.trend and quality.region
    between = isinstance(region, Interval) and not region.dwell and region.low < region.high
    return words.quality_text(name, quality) + ", steady" * between


def _time(step: Step, plan: Plan) -> str:
    whole = plan.time_unit == "steps"
    return words.duration_text(
        max(round(step.duration), 1) if whole else float(f"{step.duration:.2g}"), plan.time_unit
    )
