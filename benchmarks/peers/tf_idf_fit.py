"""TF-IDF of words and pairs of words, under a logistic regression."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.peers.fit_timing import Predict, measure


def fit(texts: list[str], labels: list[str]) -> Predict:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    return make_pipeline(words, regression).fit(texts, labels).predict


if __name__ == "__main__":
    measure(fit)
