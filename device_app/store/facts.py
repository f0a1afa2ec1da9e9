"""The small records in a device's store. Each is kept under its class's name, so that name is fixed."""

from collections.abc import Iterable

import msgspec

from ...federation.secure.keyring import Keyring
from ...protocol.messages import LEAST_FLOOR


class Fact(msgspec.Struct, frozen=True):
    """Every field has a default, which is the fact's value until it is first saved."""


class Link(Fact, frozen=True):
    """The coordinator that this device has joined, and the `place` of the home that did.

    A device that has left has no address or token.
    """

    nonce: str = ""
    name: str = ""
    url: str = ""
    token: str = ""
    fingerprint: str | None = None
    place: str = ""


class Identity(Fact, frozen=True):
    """The name to join with if none is given, and the nonce for each address that has been tried."""

    name: str = ""
    nonces: dict[str, str] = {}


class UntoldDeparture(Fact, frozen=True):
    """An enrolment that the device has given up, for as long as its coordinator has not heard."""

    link: Link | None = None


class Contribution(Fact, frozen=True):
    """The revision of the examples that it last answered for, and whether it has `never` trained in its run.

    The run last counted or surveyed the revision `counted`, and the device last had its say in `period`.
    """

    revision: int | None = None
    never: bool = False
    counted: int | None = None
    period: int = 0


class Holding(Fact, frozen=True):
    """Whether its labels contradicted the fleet's at the last `check`, and its owner `overruled` that.

    The check also found the tags that are `unused`.
    """

    check: int = 0
    revision: int = 0
    contradicts: bool = False
    overruled: bool = False
    unused: tuple[str, ...] = ()

    @property
    def is_held(self) -> bool:
        return self.contradicts and not self.overruled


class Revision(Fact, frozen=True):
    """Counters that tell other processes that their copies are stale."""

    examples: int = 0
    erasures: int = 0


class Erasure(Fact, frozen=True):
    """`unfinished` while deleted rows may still be in the file's free space or its log."""

    unfinished: bool = False


class Backlog(Fact, frozen=True):
    """The features that the texts in the table `backlog` lack."""

    feature_id: str = ""


class Tuning(Fact, frozen=True):
    """The chosen beta, and a hash of what it was chosen from."""

    key: int = 0
    beta: float | None = None


class StrategyMemory(Fact, frozen=True):
    """What a strategy's device half remembers, as safetensors, and a hash of the training it belongs to.

    It also has what it remembered `before` its last `round`, which may be tried again.
    """

    key: int = 0
    tensors: bytes = b""
    round: int = 0
    before: bytes = b""


class Insistence(Fact, frozen=True):
    """What the owner has asked of any run that the device joins."""

    secure: bool = False
    floor: int = LEAST_FLOOR
    epsilon: float | None = None


class Guard(Fact, frozen=True):
    """What the device holds its present `run` to, which is empty unless that is secure.

    With an `epsilon`, every sum must have noise. `rho` has what sums have cost, in each run that had any,
    and `last_rho` is the latest one's cost. `secret` seeds its fresh draws of examples, and is never sent.
    """

    run: str = ""
    floor: int = LEAST_FLOOR
    epsilon: float | None = None
    delta: float = 1e-5
    rho: dict[str, float] = {}
    last_rho: float = 0.0
    secret: str = ""


class Consent(Fact, frozen=True):
    """Whether the owner allows this run `any_budget` for a text, or none, and wants `own_noise`.

    `text_privacy` is the budget that the run last named.
    """

    any_budget: bool = False
    own_noise: bool = False
    text_privacy: float | None = None


class Accounting(Fact, frozen=True):
    """The run and its count of rests, as of the last task that texts' accounts were used for."""

    run: str = ""
    rests: int = 0


class Keys(Fact, frozen=True):
    """The device's keys for sums. They are `used` once a task has named them as a member's."""

    keyring: Keyring = Keyring()
    used: bool = False


class Surveyed(Fact, frozen=True):
    """The examples up to the id `counted` have been in a secure survey, with these features.

    Those up to `sent` have too, unless the fleet's label means are still those of `means`.
    """

    feature_id: str = ""
    counted: int = 0
    sent: int = 0
    means: str | None = None


class FleetMeans(Fact, frozen=True):
    """The fleet's label means, as `LabelMeans.data`, or nothing if the run has none."""

    data: bytes = b""


class FleetMeansName(Fact, frozen=True):
    """Their hash and their features' id, apart from them so that a change is quick to spot.

    `labels` counts those of the head that they came with, and is 0 if that was not recorded.
    """

    sha256: str | None = None
    feature_id: str = ""
    labels: int = 0


class KnownLabel(msgspec.Struct, frozen=True, array_like=True):
    """The `name` that stored examples have for the label with this `id` in this `run`."""

    run: str
    id: str
    name: str


class KnownLabels(Fact, frozen=True):
    """The hash and the `names` of the installed head's label list, and all `ids` that the device has heard.

    Ids of other runs are kept, and so are those that a restored backup has undone, since both may return.
    """

    sha256: str | None = None
    names: tuple[str, ...] = ()
    ids: tuple[KnownLabel, ...] = ()

    def renamed_since(self, earlier: "KnownLabels", names: Iterable[str]) -> list[str]:
        """What the labels that had `names` at an earlier time are called now."""
        now = {(each.run, each.id): each.name for each in self.ids}
        renamed = {each.name: now.get((each.run, each.id), each.name) for each in earlier.ids}
        return [renamed.get(name, name) for name in names]


class Alone(Fact, frozen=True):
    """A device that has never had a fleet fits its own head, from the head of its labels' names."""

    named_head: bytes = b""


class OwnLabel(msgspec.Struct, frozen=True):
    """Until the owner answers, `namesake` has the run and the id of the fleet's label that took its name.

    That name is its `former` one. One that `is_removed` is remembered, so that its examples stay private.
    """

    id: str
    name: str
    namesake: tuple[str, str] | None = None
    is_removed: bool = False
    former: str = ""


class OwnLabels(Fact, frozen=True):
    """The labels that the owner has beside those of a shared head."""

    labels: tuple[OwnLabel, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.labels if not each.is_removed)


class Offered(Fact, frozen=True):
    """For each label, the id of the first example that could have had it."""

    since: dict[str, int] = {}


class Fading(Fact, frozen=True):
    """How quickly old labels stop counting in the personal part. With None, they never do."""

    half_life_days: float | None = None


class Promises(Fact, frozen=True):
    """Each `Promise` that so many `examples` support, and a hash of the fit that they are for."""

    key: str = ""
    examples: int = 0
    steps: list[tuple[float, float, float]] = []


class Activity(Fact, frozen=True):
    """What the agent last did."""

    state: str = "never run"
    reason: str = ""
    round: int = 0


class Traffic(Fact, frozen=True):
    """All that has ever been sent. The bytes are those of requests' bodies.

    The first release did not count its uploads by their recipient.
    """

    uploads: int = 0
    bytes: int = 0
    uploads_to: dict[str, int] = {}
