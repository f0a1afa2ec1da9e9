"""scikit-learn classifiers on fixed features, and with them any frozen encoder."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from edgewit.export.recipes import Recipe
from edgewit.export.scaling import fit_scaling
from edgewit.models.metrics import score
from edgewit.protocol.seeds import generator

from .data import Result, Task
from .hub import HubEncoder
from .training import outputs

_INVERSE_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


def frozen_features(task: Task, recipe: Recipe, device: str) -> np.ndarray:
    return outputs(HubEncoder(recipe, task.texts).to(device), np.arange(len(task.texts)))


def logistic(task: Task, features: np.ndarray, seed: int) -> Result:
    scaling = fit_scaling(features[np.unique(task.train.rows)])
    models = {f"C={c:g}": LogisticRegression(C=c, max_iter=300) for c in _INVERSE_PENALTIES}
    return best_classifier(task, (features - scaling["mean"]) / scaling["deviation"], models, seed)


def best_classifier(task: Task, features: np.ndarray, models: Mapping[str, Any], seed: int) -> Result:
    """Fit each model, and test the one that validates best. `features` has a row for each text."""
    rows, weights = task.targets(task.train, generator("batches", seed))
    texts, labels = np.nonzero(weights)

    def answers(model: Any, rows: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(rows), len(task.labels)))
        probabilities[:, model.classes_] = model.predict_proba(features[rows])
        return probabilities

    merits = {}
    for name, model in models.items():
        model.fit(features[rows[texts]], labels, sample_weight=weights[texts, labels])
        merits[name] = task.merit(answers(model, task.validation.rows))
    best = max(merits, key=merits.__getitem__)
    return Result(
        score(answers(models[best], task.test.rows), task.test.labels), {"best": best, "validation": merits}
    )
