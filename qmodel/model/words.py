"""The wording that every view shares. It is ASCII, so that any terminal can print it."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

from qmodel.errors import counted as counted
from qmodel.model.flow import Factor, Flow, Reset
from qmodel.model.model import Context, Duration, Model, Quality, State, System, Transition
from qmodel.perception.space import Categories, Condition, Interval, Region
from qmodel.rules.rule import Rule, RuleSet
from qmodel.trace.trace import ACTION, ELAPSED

TIME_PASSES = "time passes"
_TRENDS = {1: "rising", -1: "falling"}
_LONG_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))
# Controls, line separators, overrides of the writing direction, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
MOST_TERMS = 12
"""Of an equation, that are written out."""


def one_line(text: str) -> str:
    r"""A user's text with each control character spelled out, as in `\n` or `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """One line of at most `most` characters. The middle goes, since names differ at their ends."""
    text, half = one_line(text), (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def wrapped(text: str, width: int, breaks: str) -> list[str]:
    """Lines that break only at the spaces that match `breaks`, unless a phrase is too long."""
    phrases = re.split(breaks, one_line(text))
    glued = " ".join(each.replace(" ", "\0") if len(each) <= width else each for each in phrases)
    return [line.replace("\0", " ") for line in textwrap.wrap(glued, width, break_on_hyphens=False)]


def listed(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more


def percent(share: float) -> str:
    """Only certainty reads 100%, and only impossibility 0%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def rounded(value: float) -> str:
    """A measured amount, to three digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def duration_text(value: float, time_unit: str = "s") -> str:
    if time_unit != "s":
        return "1 step" if rounded(value) == "1" else f"{rounded(value)} steps"
    unit, size = next((pair for pair in _LONG_UNITS if value >= 2 * pair[1]), ("s", 1))
    return f"{rounded(value / size)} {unit}"


def spread_text(duration: Duration, time_unit: str) -> str:
    """As in "2.1 s (1.5 s to 4 s)"."""
    typical, shortest, longest = (
        duration_text(value, time_unit)
        for value in (duration.typical, duration.shortest, duration.longest)
    )
    return typical if shortest == longest else f"{typical} ({shortest} to {longest})"


def region_text(region: Region) -> str:
    """A region with its bounds, as in "0", "(0, 320]" or "about 58 [56.5, 60]"."""
    if isinstance(region, Categories):
        return listed(region.values, 8, " or ")
    assert isinstance(region, Interval)
    low, high = _ends(region)
    if region.low == region.high:
        return low
    bounds = f"{'[' if region.low_closed else '('}{low}, {high}{']' if region.high_closed else ')'}"
    return f"{region.name} {bounds}" if _is_band(region) else bounds


def condition_text(condition: Condition) -> str:
    """As in "0 < velocity <= 320", "level is about 58" or "door is open"."""
    name, region = condition.variable, condition.region
    if not isinstance(region, Interval):
        return f"{name} is {region_text(region)}" if name != ACTION else f"do {region_text(region)}"
    low, high = _ends(region)
    if low == high == "1" and (event := re.fullmatch(r"became\((.+), (.+)\)", name)):
        return f"{event[1]} becomes {event[2]}"
    if _is_band(region):
        return f"{name} is {region.name}"
    if region.low == region.high:
        return f"{name} = {low}"
    under = f"{name} {'<=' if region.high_closed else '<'} {high}"
    if math.isinf(region.low):
        return f"{name} has any value" if math.isinf(region.high) else under
    if math.isinf(region.high):
        return f"{name} {'>=' if region.low_closed else '>'} {low}"
    return f"{low} {'<=' if region.low_closed else '<'} {under}"


def conditions_text(conditions: Iterable[Condition]) -> str:
    return " and ".join(map(condition_text, conditions))


def deadline_text(deadline: float, time_unit: str = "s") -> str:
    # The outcome comes in less than the deadline, and steps are whole.
    wait = max(math.ceil(deadline) - 1, 0) if time_unit == "steps" else deadline
    return f"within {duration_text(wait, time_unit)}" if wait else "at once"


def claim_text(rule: Rule, time_unit: str = "s") -> str:
    """What a rule says, without its figures."""
    then = f"{condition_text(rule.outcome)} {deadline_text(rule.deadline, time_unit)}"
    return (
        f"{conditions_text(rule.conditions)}, then {then}" if rule.conditions else f"always {then}"
    )


def rule_text(rule: Rule, time_unit: str = "s") -> str:
    """As in "key = 0, then acceleration < 0 within 0.1 s (100% of 412 rows)"."""
    figures = f"{percent(rule.probability)} of {counted(rule.support, 'row')}"
    return f"{claim_text(rule, time_unit)} ({figures})"


def quality_text(variable: str, quality: Quality | None) -> str:
    if quality is None:
        return f"{variable} is unknown"
    where = condition_text(Condition(variable, quality.region))
    if not quality.trend:
        return where
    trend = _TRENDS[quality.trend]
    return f"{variable} is {trend}" if quality.region == Interval() else f"{where}, {trend}"


def meaning(state: State) -> list[str]:
    """What holds in a state: a phrase for each variable, visible or hidden."""
    seen = [quality_text(name, quality) for name, quality in state.values.items()]
    return seen + [f"hidden ({name}) = {value}" for name, value in state.hidden.items()]


def influence_texts(system: System, state: State, time_unit: str) -> list[str]:
    """What a part's state adds to the variable that it pushes, as in "level +2.5/s"."""
    rates = system.influences.get(state.id, {})
    per = "s" if time_unit == "s" else "step"
    return [f"{name} {'+' * (rate >= 0)}{rounded(rate)}/{per}" for name, rate in rates.items()]


def flow_text(name: str, flow: Flow, time_unit: str = "s") -> str:
    """As in "level stays at 10", "level +2.5/s" or "x' = 1.4 - 2 x"."""
    if flow.order < 2 and not any(term.factors or term.when for term in flow.terms):
        amount = sum(term.weight for term in flow.terms)
        if not flow.order:
            return f"{name} stays at {rounded(amount)}"
        per = "s" if time_unit == "s" else "step"
        if not amount:  # It may be at rest, or wander by no law.
            return f"{name} has no trend"
        return f"{name} {'+' * (amount > 0)}{rounded(amount)}/{per}"
    right = ""
    for term in flow.terms[:MOST_TERMS]:
        weight = rounded(abs(term.weight))
        over = [_factor_text(factor) for factor in term.factors if factor.power > 0]
        under = [_factor_text(factor) for factor in term.factors if factor.power < 0]
        size = " / ".join([" ".join(over if over and weight == "1" else [weight, *over]), *under])
        size += f" [{conditions_text(term.when)}]" * bool(term.when)
        right += (
            f" {'-' if term.weight < 0 else '+'} {size}"
            if right
            else "-" * (term.weight < 0) + size
        )
    if len(flow.terms) > MOST_TERMS:
        right += f" and {counted(len(flow.terms) - MOST_TERMS, 'more term')}"
    return f"{_factor_text(Factor(name, flow.order))} = {right or 0}"


def _factor_text(factor: Factor) -> str:
    power = abs(factor.power)
    return factor.variable + "'" * factor.derivative + f"^{power}" * (power != 1)


def guard_texts(transition: Transition, time_unit: str) -> list[str]:
    """Each test of its guard. A timer has its unit, and the last test any delay after it."""
    texts = []
    for test in transition.when:
        if (
            test.variable == ELAPSED
            and isinstance(span := test.region, Interval)
            and span.high == math.inf
        ):
            texts.append(f"{ELAPSED} >= {duration_text(span.low, time_unit)}")
        else:
            texts.append(condition_text(test))
    if texts and transition.delay:
        texts[-1] += f" ({duration_text(transition.delay, time_unit)} before)"
    return texts


def cause_text(transition: Transition, time_unit: str) -> str:
    """The action or the passing of time, with its guard."""
    cause = TIME_PASSES if transition.action is None else transition.action
    guard = " and ".join(guard_texts(transition, time_unit))
    return f"{cause}, when {guard}" if guard else cause


def reset_text(reset: Reset) -> str:
    """As in "v := -0.9 v" or "x := x - 1"."""
    name = reset.variable + "'" * reset.derivative
    scaled = {"0": "", "1": name}.get(gain := rounded(reset.gain), f"{gain} {name}")
    if not scaled or not reset.offset:
        return f"{name} := {scaled or rounded(reset.offset)}"
    return f"{name} := {scaled} {'-' if reset.offset < 0 else '+'} {rounded(abs(reset.offset))}"


def evidence_text(transition: Transition) -> str:
    seen = "seen once" if transition.count == 1 else f"seen {transition.count:,} times"
    return f"inferred {counted(transition.count, 'time')}" if transition.inferred else seen


def summary_text(model: Model) -> str:
    systems, rules = counted(len(model.systems), "system"), counted(len(model.rules), "rule")
    return f"{systems} and {rules}, learned from {counted(model.rows, 'row')}."


def size_text(system: System) -> str:
    states = counted(len(system.states), "state")
    return f"{states}, {counted(len(system.transitions), 'transition')}"


def region_rows(rules: RuleSet) -> list[tuple[str, str]]:
    """Each variable, with its definition if it has one, and its regions."""
    rows = []
    for name in dict.fromkeys([*rules.spaces, *rules.derived]):
        regions = [region_text(region) for region in rules.spaces.get(name, ())]
        if regions == ["(-inf, 0)", "0", "(0, 1)", "1", "(1, inf)"]:  # Most likely a switch.
            regions = ["0", "1", "other"]
        definition = f"= {rules.derived[name]}:  " if rules.derived.get(name, name) != name else ""
        rows.append((name, (definition + listed(regions, 40, " | ")).removesuffix(":  ")))
    return rows


def system_facts(system: System) -> list[tuple[str, str]]:
    """What a system is about, as headings with their text."""
    facts = {
        "variables": ", ".join(system.variables),
        "hidden": ", ".join(f"{h.name} ({counted(h.values, 'value')})" for h in system.hidden),
        "actions": listed(system.actions, 12),
        "context": _context_text(system.context),
    }
    return [(heading, text) for heading, text in facts.items() if text]


def _context_text(context: Context) -> str:
    holds = listed([condition_text(condition) for condition in context.holds], 12, " and ")
    return ", while ".join(filter(None, [", ".join(context.objects), holds]))


def _is_band(region: Interval) -> bool:
    return region.dwell and region.name.startswith("about ")


def _ends(region: Interval) -> list[str]:
    return [_bound(end, region.high - region.low) for end in (region.low, region.high)]


def _bound(value: float, width: float) -> str:
    """A short number as it is. A long one keeps four digits of its fraction, or of `width`.

    Four digits of the number itself would lose a variable that has a large offset.
    """
    value = float(f"{value:.12g}") + 0.0
    if value != float(f"{value:.7g}") and (scale := min(abs(value - round(value)), width)):
        value = round(value, 3 - math.floor(math.log10(scale)))
    return f"{value:.14g}"
