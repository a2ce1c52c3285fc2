"""Show a saved model's average effects and validation."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ite_core.cli.terminal import strip_unprintable

if TYPE_CHECKING:
    from ite_core.model import Model


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("--json", action="store_true", help="everything, as JSON")


def run(arguments: Namespace) -> None:
    from ite_core.model import load

    model = load(arguments.model)
    print(json.dumps(model.summary(), indent=2) if arguments.json else format_summary(model))


def format_summary(model: Model) -> str:
    from ite_core.reporting.sections.trials import build_trial_sections
    from ite_core.reporting.text.family_display import get_family_display
    from ite_core.reporting.text.population import describe_population_shift

    summary, setup = model.summary(), model.setup
    subjects = {target.name: setup.get_label(target.measure.column) for target in model.targets}
    for name, outcome in setup.outcomes.items():
        target = model.targets[name]
        prefix = get_family_display(target).mean_prefix
        if target.time_to_event or isinstance(outcome.event, tuple):
            subjects[name] = f"{prefix}“{target.label}”"
        elif not target.has_numeric_column:
            event = 1 if outcome.event is None else outcome.event
            subjects[name] = f"{prefix}{subjects[name]} = {event}"
    direction_sentences = (
        f"A {target.better} {subjects[target.name]} is better." for target in model.targets.health
    )
    lines = [
        *describe_population_shift(model),
        f"Model {model.identity}: {model.estimator}, {summary['design']} study. "
        + " ".join(direction_sentences),
    ]
    missing_labels = {
        target.name: "censored for" if target.censored_by else "without" for target in model.targets
    }
    for arm in summary["arms"]:
        missing = "".join(
            f", {n:,} {missing_labels[name]} {name}" for name, n in arm["missing"].items() if n
        )
        lines.append(f"  {arm['arm']}: {arm['patients']:,} patients{missing}")
    if summary["rows_without_arm"]:
        lines.append(f"  Left out for having no arm: {summary['rows_without_arm']:,}")
    lines.append(f"Average effects, with 95% intervals, for {summary['population']}:")
    for effect in summary["average_effects"]:
        estimate, low, high = (
            _format_estimate(effect[part]) for part in ("estimate", "low", "high")
        )
        lines.append(
            f"  {effect['arm']} against {model.arms[0]}, {subjects[effect['target']]}: "
            f"{estimate} ({low} to {high})"
        )
    for section in build_trial_sections(model):
        lines += [f"{section.title}:", *(f"  {finding}" for finding in section.findings)]
    lines += [test["verdict"] for test in summary["validation"].values()]
    lines += [
        f"Warning: {found.text}" for found in model.findings or () if found.level == "warning"
    ]
    return "\n".join(map(strip_unprintable, lines))


def _format_estimate(value: float) -> str:
    return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+.3g}"
