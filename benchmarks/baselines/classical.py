"""DV-LR and WV-RF, as section 7.3 of the FedHumor paper describes them."""

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from sklearn.ensemble import RandomForestClassifier

from .data import Result, Task
from .linear import best_classifier, logistic
from .words import WordVectors, words_of

_LEAF_SIZES = (3, 20)


def dv_lr(task: Task, seed: int, epochs: int) -> Result:
    """Doc2Vec's distributed bag of words, learnt from the training texts, under logistic regression."""
    texts = [words_of(text) for text in task.texts]
    documents = [TaggedDocument(texts[row], [n]) for n, row in enumerate(np.unique(task.train.rows).tolist())]
    model = Doc2Vec(
        documents, dm=0, vector_size=100, min_count=2, sample=0, epochs=epochs, seed=seed, workers=1
    )
    # Training texts are inferred too, so that the classifier is fitted and scored on vectors of one kind.
    return logistic(task, np.stack([model.infer_vector(words) for words in texts]), seed)


def wv_rf(task: Task, vectors: WordVectors, seed: int) -> Result:
    """A random forest of 100 trees on the mean of a text's word vectors."""
    features = np.stack([vectors.table[ids].sum(axis=0) / max(1, (ids > 0).sum()) for ids in vectors.texts])
    forests = {
        f"min_samples_leaf={size}": RandomForestClassifier(min_samples_leaf=size, random_state=seed)
        for size in _LEAF_SIZES
    }
    return best_classifier(task, features, forests, seed)
