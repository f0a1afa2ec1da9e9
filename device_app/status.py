"""What a device tells its owner about itself."""

import msgspec

from ..storage.folders import is_in_use
from ..texts.text import NO_TAGS
from .agent.library import library_of
from .model import Model
from .own_labels import own_label_names, questions
from .protection import Protection, TextPrivacy, protection_of, text_privacy_of
from .store import Store
from .store.facts import Activity, Fading, Holding, Link, Traffic, Tuning
from .store.listing import count_examples


class DeviceStatus(msgspec.Struct, frozen=True, kw_only=True):
    """What a device stores and what it has sent. `state` and `reason` are the agent's.

    `round` is the run's when the device last heard, and `head_round` the one that made its head.
    `other_labels` counts the examples whose labels the run lacks, which are kept but not used.
    `uploads_to` counts uploads by the address that they went to. `secure` is None unless the run has
    secure aggregation, and `text_privacy` is None if the owner has let the run do without. `library` is what
    it trains with, torch or numpy, and `library_note` says why an installed torch goes unused. Its
    labels are `held_back` while they contradict the fleet's wholesale. `labels_to_share` has each of the
    `own_labels` that the fleet has come to have too, with the fleet's name for it, until the owner answers.
    With `multi_label`, `untagged` counts the examples that have no tags, and `to_rate` the texts that wait
    for some.
    """

    name: str
    coordinator: str
    home: str
    state: str
    reason: str
    round: int
    head_sha256: str
    head_round: int
    examples: int
    examples_by_label: dict[str, int]
    other_labels: int
    news: bool
    held_back: bool
    encoded_texts: int
    beta: float | None
    offsets: dict[str, float]
    taste: list[float]
    half_life_days: float | None
    uploads: int
    uploads_to: dict[str, int]
    pending_uploads: int
    bytes_sent: int
    secure: Protection | None = None
    text_privacy: TextPrivacy | None = None
    library: str = "torch"
    library_note: str = ""
    own_labels: list[str] = []
    labels_to_share: dict[str, str] = {}
    multi_label: bool = False
    untagged: int = 0
    to_rate: int = 0


class Left(msgspec.Struct, frozen=True):
    """`told` is whether the coordinator has given up the enrolment too. `note` says so, or why not."""

    coordinator: str
    told: bool
    note: str


def device_status(store: Store, model: Model) -> DeviceStatus:
    with store.snapshot():
        current, is_alone = model.current(), store.is_alone()
        head, personal, labels = current.head, current.personal, current.labels
        link, activity, traffic = store.fact(Link), store.fact(Activity), store.fact(Traffic)
        counts, library = store.examples.label_counts(), library_of(store)
        untagged, offsets = counts.pop(NO_TAGS, 0), personal.readiness + personal.offsets
        offsets = offsets[:, 1] - offsets[:, 0] if head.multi_label else offsets
        state, reason = activity.state, activity.reason
        if is_alone:
            state, reason = "alone", "It has no fleet, so it learns by itself and sends nothing."
        elif not link.token:
            state, reason = "left", "It has left its run, and goes on predicting."
        elif not is_in_use(store.home, "agent"):
            state = "not running"
        return DeviceStatus(
            name=link.name,
            coordinator=link.url,
            home=str(store.home),
            state=state,
            reason=reason,
            round=activity.round,
            head_sha256=head.sha256,
            head_round=head.round,
            examples=count_examples(store, "", None),
            examples_by_label=dict.fromkeys(labels, 0) | counts,
            other_labels=sum(count for label, count in counts.items() if label not in labels),
            news=not is_alone and store.examples.has_news(),
            held_back=store.fact(Holding).is_held,
            encoded_texts=store.features.count(head.feature_id),
            beta=store.fact(Tuning).beta,
            offsets=dict(zip(labels, offsets.tolist(), strict=True)),
            taste=personal.taste.vector.tolist() if personal.taste else [],
            half_life_days=store.fact(Fading).half_life_days,
            uploads=traffic.uploads,
            uploads_to=traffic.uploads_to,
            pending_uploads=store.outbox.count(),
            bytes_sent=traffic.bytes,
            secure=protection_of(store),
            text_privacy=text_privacy_of(store),
            library=library.name,
            library_note=library.note,
            own_labels=list(own_label_names(store, model)),
            labels_to_share=questions(store, model),
            multi_label=head.multi_label,
            untagged=untagged,
            to_rate=store.examples.count_unrated(),
        )
