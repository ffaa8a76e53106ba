"""The cluster method: regions are the clusters in each variable's distribution."""

from dataclasses import replace

from qmodel.arrays import Bools, Floats
from qmodel.perception.space import Interval, Space
from qmodel.regions.compressible import CompressibleDistribution
from qmodel.regions.naming import number, point
from qmodel.rules.published import PUBLISHED, Parameters
from qmodel.rules.published_search import Choice, category_space, ranked, specialise
from qmodel.rules.related import related
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import Trace


def cluster_rules(trace: Trace, parameters: Parameters = PUBLISHED) -> RuleSet:
    """Each variable's clusters, and every generation of the rules that predict them."""

    def clusters(name: str, values: Floats) -> Space:
        if name in trace.categories:
            return category_space(trace, name, values, parameters.entries)
        distribution = CompressibleDistribution(parameters.entries)
        distribution.extend(values)
        found = distribution.clusters(parameters.compression, keep_points=True)
        return tuple(_named(region) for region, _ in found)

    def choice(name: str, outcome: Bools) -> Choice:
        return Choice.of(trace, name, clusters(name, trace.variables[name][outcome]))

    causes = related(trace, parameters)
    spaces = {name: clusters(name, values) for name, values in trace.variables.items()}
    rules = specialise(trace, spaces, causes, choice, parameters)
    return RuleSet(spaces=spaces, rules=ranked(rules))


def _named(region: Interval) -> Interval:
    if region.dwell:
        return point(region.low)
    # The ends are samples, and one may lie just beside a point: rounding would hide the gap.
    return replace(region, name=f"from {number(region.low)} up to {number(region.high)}")
