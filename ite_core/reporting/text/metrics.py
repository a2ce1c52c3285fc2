"""The definition and preferred direction of each benchmark metric."""

from ite_core.benchmark.metrics import IN_SAMPLE_SUFFIX

_LOWER_IS_BETTER = "Lower is better."
_NO_DIRECTION = "It describes the predictions, so neither higher nor lower is better."
_DESCRIPTIONS = {
    "root_pehe": "Root PEHE is the typical error in one patient's predicted effect: the root mean "
    f"squared gap to the true effect. {_LOWER_IS_BETTER}",
    "policy_risk": "Policy risk is the share of people with a bad outcome if each is treated as "
    f"the model advises. {_LOWER_IS_BETTER}",
    "regret": (
        "Policy regret is the mean outcome lost by treating as the model advises. "
        f"{_LOWER_IS_BETTER}"
    ),
    "rmse": (
        f"RMSE is the typical error in predicting the outcome that was observed. {_LOWER_IS_BETTER}"
    ),
    "coverage": "Coverage is the share of true effects that lie inside their 95% intervals. "
    "Close to 0.95 is best.",
    "width": "This is the median width of the 95% intervals. At equal coverage, lower is better.",
    "width_ratio": "This is the median width of the 95% intervals over the typical error. About 4 "
    "suits errors that are normal.",
    "seconds": f"This is the processor time of one fit. {_LOWER_IS_BETTER}",
    "megabytes": f"This is the memory in use after a fit. {_LOWER_IS_BETTER}",
}
for _name, _group in {"ate": "everyone", "att": "the treated", "atc": "the controls"}.items():
    _DESCRIPTIONS[_name] = (
        f"{_name.upper()} is the mean predicted effect for {_group}. {_NO_DIRECTION}"
    )
    _DESCRIPTIONS[f"{_name}_error"] = (
        f"This is the error in the mean effect for {_group}. {_LOWER_IS_BETTER}"
    )


def describe_metric(metric: str) -> str:
    return _DESCRIPTIONS[metric.removesuffix(IN_SAMPLE_SUFFIX)]
