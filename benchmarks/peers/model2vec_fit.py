"""model2vec's own classifier with its defaults, on a table that it distils from the encoder beforehand."""

import sys

from model2vec.distill import distill
from model2vec.train import StaticModelForClassification

from benchmarks.peers.fit_timing import Predict, measure

if __name__ == "__main__":
    table = distill(sys.argv[3])

    def fit(texts: list[str], labels: list[str]) -> Predict:
        classifier = StaticModelForClassification.from_static_model(model=table)
        return classifier.fit(texts, labels).to_pipeline().predict

    measure(fit)
