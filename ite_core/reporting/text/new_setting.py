"""The caveat on a mean over trials whose direction may not hold in a new setting."""

from itertools import product

from ite_core.effects.trials.pooling import DIFFERENCE
from ite_core.model import Model
from ite_core.reporting.text.units import UnitFormatter, format_arm_names


def describe_new_setting(model: Model) -> list[str]:
    """Return a sentence for each pooled effect that excludes 0 while its prediction includes 0."""
    if not (results := model.evidence.trials):
        return []
    arm_names, sentences = format_arm_names(model), []
    for target, arm in product(model.targets, range(1, len(model.arms))):
        effect = results.get_effect(arm, target, DIFFERENCE)
        if effect and effect.prediction.includes(0) and not effect.pooled.includes(0):
            interval = UnitFormatter(model, target.name).format_interval(effect.prediction)
            sentences.append(
                f"In a new setting, the effect of {arm_names[arm]} on “{target.label}” could go "
                f"either way: {interval}."
            )
    return sentences
