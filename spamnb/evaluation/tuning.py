"""Choose the smoothing by cross-validation."""

from collections.abc import Callable
from typing import NamedTuple

from spamnb.evaluation.learner import Experiment, ModelConfig
from spamnb.evaluation.loop import Schedule
from spamnb.evaluation.result import Evaluation

ALPHAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


class Trial(NamedTuple):
    alpha: float
    accuracy: float
    log_loss: float


def list_alphas(config: ModelConfig) -> list[float]:
    """The model's default is included, so that it is kept unless another value is better."""
    with config.create_model() as model:
        return sorted({*ALPHAS, model.settings.alpha})


def tune_alpha(
    experiment: Experiment, schedule: Schedule, on_progress: Callable[[int], object]
) -> tuple[float, list[Trial]]:
    """Return the best alpha, and the result of each."""
    samples, trials = [experiment.samples[index] for index in schedule.test_indices], []
    for alpha in list_alphas(experiment.config):
        evaluation = Evaluation(samples, experiment.replace_alpha(alpha).run(schedule, on_progress))
        metrics = evaluation.compute_metrics()
        trials.append(Trial(alpha, metrics["accuracy"], metrics["log_loss"]))
    # A calibrated spam filter makes too few errors to count, and the confident ones lose mail.
    if evaluation.has_spam_labels and not experiment.config.settings.get("textbook"):
        return min(trials, key=lambda trial: trial.log_loss).alpha, trials
    return min(trials, key=lambda trial: (-trial.accuracy, trial.log_loss)).alpha, trials
