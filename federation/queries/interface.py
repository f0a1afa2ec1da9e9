"""What a query is: a device half that makes answers, and a server half that draws the conclusion."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from ...models.head import Head
from ...models.privacy.bounded import Texts
from ...models.shard import Shard
from ...protocol.messages import Metrics, Task
from ...protocol.settings import Settings
from ..answers import Addends, Answer, Figures, Sums, Update
from ..ledger import Batch, Step
from ..run import Phase, Run
from ..secure.keyring import Keyring


class OwnExamples(NamedTuple):
    """Those that a device trains on, with their features in blocks of any size.

    If only unsurveyed ones were asked for, `is_first` says that no survey has had any of the device's.
    """

    device: str
    shard: Shard
    features: Iterable[np.ndarray]
    is_first: bool = True


class Cohort(Protocol):
    """The devices that answer one task together: a real device alone, or any number in a simulation."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def head(self) -> Head: ...

    @property
    def floor(self) -> int:
        """The fewest devices that these will be summed with."""
        ...

    def examples(self, *, unsurveyed: bool = False) -> Iterator[OwnExamples]: ...

    def note_surveyed(self) -> None:
        """Remember, before the answer leaves, that the unsurveyed examples have gone into a sum."""
        ...

    def train(self) -> Iterable[Update]: ...

    def validate(self) -> Iterable[tuple[str, Metrics | None]]:
        """A device that holds no examples out has no metrics."""
        ...

    def charge(self, noise: float) -> None:
        """Count an input with this noise against the devices' privacy budgets, before it leaves."""
        ...

    @property
    def rival(self) -> Head | None: ...

    @property
    def adds_all_noise(self) -> bool:
        """Whether the devices add all of a sum's noise themselves, and so need trust no other."""
        ...

    def noise(self, name: str, count: int) -> np.ndarray:
        """Draws from the standard normal, which only that device knows."""
        ...

    def texts(self) -> Iterator[Texts]:
        """Each device's examples, with a purse for this task. It is empty if they are being held back."""
        ...

    def spend(self, texts: Texts, *, surveyed: np.ndarray | None = None) -> None:
        """Count the purse's costs before the answer leaves, and remember which rows have been `surveyed`."""
        ...

    def descend(self) -> Iterator[tuple[str, Figures]]:
        """Each device's `bounded.training.descend`, with its costs counted."""
        ...

    def keyring(self, name: str) -> Keyring: ...

    def keep(self, name: str, keyring: Keyring) -> None:
        """Put it on the device's disk, at once."""
        ...

    def fetch(self, digest: str, cap: int) -> bytes:
        """What has that hash, from the coordinator, if it is at most `cap` bytes long."""
        ...


class Query(ABC):
    """An aggregation hears devices one by one, or only as a sum. So each half has a method for both.

    `kind` names its tasks. People read of it by its `title`, and of one answer by its `noun`.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    noun: ClassVar[str] = "answer"
    activity: ClassVar[str] = "surveying"
    if_given_up: ClassVar[str | None] = "The run goes on without."
    """What follows when its sum fails again and again. With None, it is tried until it succeeds."""

    precedes_training: ClassVar[bool] = True
    """Whether it comes before a round's training, and asks each device once, whatever that replies."""

    outlasts_new_labels: ClassVar[bool] = False
    """Whether answers still fit once the operator has changed the labels. If not, it is asked again."""

    # The device half.

    @abstractmethod
    def answers(self, cohort: Cohort, task: Task) -> Iterator[Answer]: ...

    @abstractmethod
    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        """Nothing in them may be both exact and the same in each sum, or a newcomer's would stand out."""

    @abstractmethod
    def addends(self, settings: Settings, head: Head) -> Addends:
        """With noise they are fewer, since every part takes a share of it."""

    # The server half.

    def is_due(self, run: Run, devices: int) -> bool:
        """Whether to ask it at the start of the next round."""
        return False

    def size(self, settings: Settings, labels: int) -> int:
        """How many devices to ask, when it comes before training."""
        return settings.max_devices

    def is_last_say(self, run: Run, phase: Phase) -> bool:
        """Whether a device that answers it has told the run all that it has to, for now."""
        return False

    def is_dispensable(self, run: Run) -> bool:
        """Whether the run loses nothing if too few devices are there to answer."""
        return False

    @abstractmethod
    def accept(self, answer: Answer, run: Run, settings: Settings, head: Head) -> Answer:
        """The answer as it is to be kept. Raises, with the cause, if it cannot be used."""

    @abstractmethod
    def conclude(self, batch: Batch, answers: Sequence[Answer]) -> Step:
        """The order of the answers must not matter."""

    @abstractmethod
    def conclude_sums(self, batch: Batch, sums: Sums) -> Step: ...
