"""What a spam layer remembers between transactions about how it has been taught."""

from typing import TypedDict, cast

from spamnb.storage.layer import Layer


class LearningState(TypedDict):
    fitted_counts: dict[str, int]  # Messages by label at the last refit; empty before the first.
    removal_count: int  # Messages forgotten or relabelled since the last refit.
    has_settled_removal: bool  # Other messages' weights had adapted to one of those.
    max_stepped_id: int  # The latest message when a refit last stepped the weights.
    has_unchecked_labels: bool  # Folder labels have been learned since the last refit.
    has_noise: bool  # The latest check of the folder labels found errors.
    lost_ham_count: int  # Ham learned since the last refit that had scored as spam.
    weight_imbalance: float  # Spam weight minus ham weight added since the last refit.
    spam_run_length: float  # Spams learned since the latest few ham messages.
    min_sample_priorities: dict[str, float]  # By label.


def get_learning_state(layer: Layer) -> LearningState:
    """Return the layer's own object, so that changes to it are stored on commit."""
    state = layer.totals.learning_state
    if len(state) < len(LearningState.__required_keys__):
        initial_state = LearningState(
            fitted_counts={},
            removal_count=0,
            has_settled_removal=False,
            max_stepped_id=0,
            has_unchecked_labels=True,
            has_noise=False,
            lost_ham_count=0,
            weight_imbalance=0.0,
            spam_run_length=0.0,
            min_sample_priorities={},
        )
        state |= {**initial_state, **state}
    return cast(LearningState, state)
