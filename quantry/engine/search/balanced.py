"""The forms that a named scheme gives its layers, with no budget to spend and no search."""

from quantry.catalog.forms import INTEGER_FORMS, Form
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Selection
from quantry.engine.plan.planner import Planner
from quantry.engine.search.sensitivity import SensitivityProbe
from quantry.engine.search.tradeoffs import Tradeoffs

_UNSEARCHED = "No search ran, and this is the first form that the target has for it."
_FLOAT_READS_IT = "Rounding its output would cost more accuracy than its integer kernel saves time."


def balanced_selection(probe: SensitivityProbe) -> Selection:
    """Use integers wherever the scheme has them, in their best forms that are worth the time."""
    planner = probe.planner
    options = {layer: _integer_options(layer, planner) for layer in planner.options}
    mix = {layer: forms[0] for layer, forms in options.items()}
    if planner.statistics and any(len(forms) > 1 for forms in options.values()):
        advance = probe.context.stage("weigh layers", 0.5, 0.75)
        sensitivities = probe.measure(options, INTEGER_FORMS.__contains__, advance)
        tradeoffs = Tradeoffs(planner, sensitivities, probe.estimated_times, "latency")
        mix = dict(min(tradeoffs.frontier(options), key=lambda one: one.balance).mix)
    reasons = {
        layer: _FLOAT_READS_IT if forms[0] in INTEGER_FORMS else _UNSEARCHED
        for layer, forms in options.items()
    }
    return Selection(planner.unified(mix), reasons)


def _integer_options(layer: Layer, planner: Planner) -> list[Form]:
    forms, choice = list(planner.options[layer]), planner.constraints.choices[layer.name]
    forms = [form for form in forms if form in INTEGER_FORMS] or forms[:1]
    if "static" in forms and "dynamic" in forms:
        return ["static"]
    # A Conv's kernel rounds its output too, which is for nothing if float reads it.
    if forms == ["static"] and choice.scheme == "int8" and not choice.form and layer.window:
        ends_a_region = planner.result_of(layer) not in planner.widest.read
        if ends_a_region and "w8-folded" in planner.target.forms:
            return ["static", "w8-folded"]
    return forms
