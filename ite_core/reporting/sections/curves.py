"""The section on a censored outcome over time. It needs no study."""

import numpy as np
import pandas as pd

from ite_core.model import Model
from ite_core.prediction.curves import Curves
from ite_core.reporting.charts import curves as charts
from ite_core.reporting.sections.section import Chart, Section
from ite_core.reporting.text.labels import format_event_name
from ite_core.reporting.text.units import format_arm_names


def build_curves_section(model: Model, curves: Curves) -> Section:
    measure, arm_names = curves.measure, format_arm_names(model)
    event = format_event_name(model, curves.name)
    horizon, flow = measure.format_time(measure.horizon), model.evidence.flow
    method = "Aalen-Johansen" if measure.competing else "Kaplan-Meier"
    censored_fractions = (
        flow.missing_counts[:, model.targets[curves.name].index] / flow.patient_counts
    )
    table = pd.DataFrame(
        {
            "Arm": arm_names,
            f"Censored before {horizon}": np.char.mod("%.0f%%", 100 * censored_fractions),
            f"Free of it then: {method}": np.char.mod("%.1f%%", 100 * curves.crude[:, -1]),
            "Adjusted": np.char.mod("%.1f%%", 100 * curves.adjusted[:, -1]),
        }
    )
    pooling_note = (
        " Each straight segment pools at least ten events, so that no patient's time can be read "
        "from it."
    )
    crude_chart = Chart(
        f"{method} curves",
        "Each arm as it was treated, with no allowance for differences between its patients."
        + pooling_note * curves.is_pooled,
        charts.plot_kaplan_meier(curves, arm_names, event),
    )
    adjusted_chart = Chart(
        "Adjusted curves",
        f"Had each arm been given to {model.evidence.averages.population}. They come from a hazard "
        "model, and agree with the adjusted average effect.",
        charts.plot_event_free_curves(curves, curves.adjusted, arm_names, event),
    )
    notes = ["Adjusted figures assume that the arm and covariates explain who left early."]
    if model.evidence.averages.scope.has_delayed_entry:
        notes.append(
            "Patients count as at risk only after their entry, so the numbers at risk can rise."
        )
    if measure.competing:
        notes.append(
            "A patient with a competing event stays free of this one, so an arm can look better "
            "here by causing more of those. Add them as another outcome to see that."
        )
    return Section(f"Free of {event}, over time", (), table, [crude_chart, adjusted_chart], notes)
