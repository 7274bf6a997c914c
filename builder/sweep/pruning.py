"""Stopping weak trials early, by Optuna's percentile rule."""

import math
from typing import Any

import optuna

from builder.sweep.trials import Trial

MILESTONES = (0.25, 0.5, 0.75)  # shares of the epochs, as trials may have different numbers of them
TRIALS_BEFORE_PRUNING = 3
# Until the learning rate has fallen, scores tell weak trials from good ones, but not good ones from the best.
# And only finished trials set the bar, so a stricter rule raises it until hardly any can finish.
PERCENT_KEPT = 90
ENDS = {
    "finished": optuna.trial.TrialState.COMPLETE,
    "validated": optuna.trial.TrialState.COMPLETE,
    "pruned": optuna.trial.TrialState.PRUNED,
}


class Pruner:
    """Keeps an Optuna study in step with our trials. It is rebuilt from their runs, so it stores nothing."""

    def __init__(self, prunes: bool, sampler: Any = None, trials_before_pruning: int = TRIALS_BEFORE_PRUNING) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        rule: Any = optuna.pruners.NopPruner()
        if prunes:
            rule = optuna.pruners.PercentilePruner(PERCENT_KEPT, trials_before_pruning)
        self.study = optuna.create_study(direction="maximize", sampler=sampler, pruner=rule)
        self.twins: dict[Trial, Any] = {}  # Optuna's trial for each of ours that has not ended
        self._reported: dict[Trial, int] = {}

    def goes_on(self, trial: Trial) -> bool:
        has_new_milestone = self._report(trial)
        return not (has_new_milestone and self.twins[trial].should_prune())

    def record_end(self, trial: Trial) -> None:
        self._report(trial)
        state = ENDS.get(trial.status, optuna.trial.TrialState.FAIL)
        value = trial.merit() if state is optuna.trial.TrialState.COMPLETE else None
        self.study.tell(self.twins.pop(trial), value, state)

    def _report(self, trial: Trial) -> bool:
        if trial not in self.twins:
            self.twins[trial] = self.study.ask()
        epochs = [math.ceil(share * trial.epochs) for share in MILESTONES]
        reached, reported = sum(epoch <= len(trial.history) for epoch in epochs), self._reported.get(trial, 0)
        for milestone in range(reported, reached):
            self.twins[trial].report(trial.merit(epochs[milestone]), milestone)
        self._reported[trial] = reached
        return reached > reported
