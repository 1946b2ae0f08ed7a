"""A naive Bayes spam filter and text classifier for English and Chinese."""

# Lazy, because scikit-learn takes a second to import and the spam filter never needs it.
lazy from spamnb.errors import SpamnbError
lazy from spamnb.estimators.classifier import TextClassifier
lazy from spamnb.estimators.complement import ComplementNB
lazy from spamnb.estimators.multinomial import MultinomialNB
lazy from spamnb.estimators.vectorizer import TextVectorizer
lazy from spamnb.spam.filter import SpamFilter
lazy from spamnb.tabular.mixed import MixedNB

__version__ = "0.2.0"
__all__ = [
    "ComplementNB",
    "MixedNB",
    "MultinomialNB",
    "SpamFilter",
    "SpamnbError",
    "TextClassifier",
    "TextVectorizer",
]
