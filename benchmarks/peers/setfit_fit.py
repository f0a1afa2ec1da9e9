"""SetFit with its paper's 20 pairs of each kind for a text, and limits on its steps and their length."""

import sys

from setfit import SetFitModel, Trainer, TrainingArguments

from benchmarks.peers.fit_timing import Predict, measure

_PAIRS_A_TEXT, _BATCH, _TOKENS_A_PAIRED_TEXT = 40, 16, 128


def fit(texts: list[str], labels: list[str]) -> Predict:
    model, most_steps = SetFitModel.from_pretrained(sys.argv[3]), int(sys.argv[4])
    arguments = TrainingArguments(
        batch_size=_BATCH,
        num_iterations=_PAIRS_A_TEXT // 2,
        max_steps=most_steps if len(texts) * _PAIRS_A_TEXT > most_steps * _BATCH else -1,
        report_to="none",
        save_strategy="no",
        show_progress_bar=False,
    )
    trainer, body = Trainer(model, arguments), model.model_body
    whole, body.max_seq_length = body.max_seq_length, _TOKENS_A_PAIRED_TEXT
    trainer.train_embeddings(texts, labels)
    body.max_seq_length = whole
    trainer.train_classifier(texts, labels)
    return model.predict


if __name__ == "__main__":
    measure(fit)
