"""Which alarms belong together."""

from dataclasses import dataclass, field

from qmodel.monitoring.alarms import Alarm

_NEAR = 10
"""The rows within which two alarms about one thing are one fault."""
_MOST_NEAR = 100
"""A fault that has lasted may pause for as long again, up to so many rows."""
_REMEMBERED = 100
"""The latest reports, to which an alarm may still be added."""


@dataclass
class _Report:
    number: int
    began: int
    variables: set[str] = field(default_factory=set)
    latest: dict[object, Alarm] = field(default_factory=dict)
    """Its last alarm of each kind about each thing."""

    def takes(self, alarm: Alarm) -> bool:
        if self.variables.isdisjoint(alarm.variables):
            return False
        ends = [each.ended for each in self.latest.values()]
        if None in ends or (ended := max(filter(None, ends))) > alarm.row:
            return True
        pause = max(ended - self.began, *(each.lingers for each in self.latest.values()), _NEAR)
        if alarm.began <= ended + min(pause, _MOST_NEAR):
            return True
        # The same thing has failed again, and has not been seen to work in between.
        same = (each.ended or 0 for each in self.latest.values() if _topic(each) == _topic(alarm))
        return alarm.worked is not None and alarm.worked < max(same, default=-1)


class Reports:
    def __init__(self) -> None:
        self._recent: list[_Report] = []
        self.count = 0

    def add(self, alarm: Alarm) -> None:
        """Give the alarm the number of its report. Alarms come in the order of their rows."""
        report = next((each for each in reversed(self._recent) if each.takes(alarm)), None)
        alarm.opens = report is None
        if report is None:
            report, self.count = _Report(self.count, alarm.began), self.count + 1
        self._recent = [*(each for each in self._recent if each is not report), report]
        del self._recent[:-_REMEMBERED]
        report.variables |= alarm.variables
        key = alarm.kind, alarm.variable, alarm.variables, _topic(alarm)
        report.latest[key], alarm.report = alarm, report.number


def _topic(alarm: Alarm) -> object:
    return alarm.state.id if alarm.state else alarm.rule
