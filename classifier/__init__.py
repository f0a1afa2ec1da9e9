"""One person's model in memory, as a scikit-learn estimator on texts."""

from .estimator import Classifier

__all__ = ["Classifier"]
