"""The hand calculation: shapes and counts from formulas alone, with no framework."""

from dataclasses import replace
from pathlib import Path

from builder.plan.bodies import body_difference
from builder.plan.graph import Node, Plan
from builder.plan.literal import require_as_meant
from builder.plan.planner import make_plan
from builder.spec import ConfigError, load_config
from builder.spec.loading import InvalidConfigError, Written
from builder.spec.overrides import NO_NAMES, Catalogue, Settings
from builder.spec.pretrained import ARCHITECTURES

__all__ = ["Node", "Plan", "load_plan", "make_plan", "plan_written"]


def load_plan(
    path: Path | str, settings: Settings = (), *, data: Path | str | None = None, catalogue: Catalogue = NO_NAMES
) -> Plan:
    return plan_written(Written.of(Path(path), catalogue).changed(settings, data, catalogue), catalogue)


def plan_written(written: Written, catalogue: Catalogue = NO_NAMES) -> Plan:
    """Errors of spelling and of shape are raised together."""
    try:
        config = written.config(catalogue)
    except InvalidConfigError as invalid:
        try:
            if invalid.sound_part:
                make_plan(invalid.sound_part)
        except ConfigError as misshapen:
            raise ConfigError(*invalid.problems, *misshapen.problems) from None
        raise
    plan = replace(make_plan(config), written=written)
    require_as_meant(plan)
    _require_pretrained_body(plan, catalogue)
    return plan


def _require_pretrained_body(plan: Plan, catalogue: Catalogue) -> None:
    name = ARCHITECTURES.get(plan.config.train.start_from or "", "")
    if name in catalogue.configs:
        reference = make_plan(load_config(catalogue.configs[name], catalogue=catalogue))
        if difference := body_difference(plan, reference):
            message = f"these weights fit only the layers of {name}, which differ from these at {difference}"
            raise plan.config.error("train.start_from", message)
