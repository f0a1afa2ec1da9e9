"""The networks that train from end to end. Each maps rows of a task's texts to `[rows, labels]` logits."""

from collections import Counter

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from edgewit.export.recipes import Recipe

from .data import Task
from .hub import HubEncoder
from .training import Network
from .words import MAX_WORDS, WordVectors, numbered

_WINDOWS, _FILTERS, _HIGHWAYS = (3, 4, 5), 100, 2


class Classifier(Network):
    """A hub encoder under dropout of 0.1 and one linear layer (FedHumor 6.4)."""

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.encoder = HubEncoder(recipe, task.texts)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.encoder.width, len(task.labels)))
        self.lengths = self.encoder.lengths

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        return self.head(self.encoder(rows))


class WordNetwork(Network):
    def __init__(self, texts: list[np.ndarray], embedding: nn.Embedding) -> None:
        super().__init__()
        self.embedding = embedding
        self._texts = [torch.from_numpy(ids) for ids in texts]
        self.lengths = np.array([len(ids) for ids in texts])

    def embed(self, rows: np.ndarray) -> torch.Tensor:
        """[rows, words, width]"""
        ids = pad_sequence([self._texts[row] for row in rows], batch_first=True)
        return self.embedding(ids.to(self.embedding.weight.device))


class HighwayCnn(WordNetwork):
    """WV-CNN-HN (Chen and Soo 2018): convolutions over fixed word vectors, max pooling, highway layers."""

    def __init__(self, task: Task, vectors: WordVectors) -> None:
        super().__init__(vectors.texts, nn.Embedding.from_pretrained(torch.from_numpy(vectors.table)))
        width = _FILTERS * len(_WINDOWS)
        self.filters = nn.ModuleList(
            nn.Conv1d(vectors.table.shape[1], _FILTERS, window, padding=window - 1) for window in _WINDOWS
        )
        self.highways = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(_HIGHWAYS))
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, len(task.labels)))

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        words = self.embed(rows).transpose(1, 2)
        lengths = torch.from_numpy(self.lengths[rows]).to(words.device)
        pooled = []
        for window, convolve in zip(_WINDOWS, self.filters, strict=True):
            found = convolve(words).relu()  # [rows, filters, places]
            # Windows wholly in the padding are left out, so that a text's batch cannot change its answer.
            inside = torch.arange(found.shape[2], device=words.device) < lengths[:, None] + window - 1
            pooled.append((found * inside[:, None]).amax(dim=2))
        carried = torch.cat(pooled, dim=1)
        for highway in self.highways:
            changed, gate = highway(carried).chunk(2, dim=1)
            carried = torch.lerp(carried, changed.relu(), (gate - 1).sigmoid())
        return self.head(carried)


class BiLstm(WordNetwork):
    """The emoji paper's: random embeddings of 100, two layers of 128 a direction, dropout 0.5."""

    def __init__(self, task: Task) -> None:
        texts = [text.split()[:MAX_WORDS] for text in task.texts]
        counts = Counter(word for row in np.unique(task.train.rows) for word in texts[row])
        vocabulary = sorted(word for word, count in counts.items() if count > 1)
        super().__init__(numbered(texts, vocabulary), nn.Embedding(len(vocabulary) + 1, 100))
        self.lstm = nn.LSTM(100, 128, num_layers=2, dropout=0.5, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(256, len(task.labels)))

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        lengths = torch.from_numpy(self.lengths[rows])
        _, (last, _) = self.lstm(pack_padded_sequence(self.embed(rows), lengths, True, enforce_sorted=False))
        return self.head(torch.cat([last[-2], last[-1]], dim=1))
