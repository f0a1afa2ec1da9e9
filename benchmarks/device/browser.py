"""Browser devices beside Python agents, and how soon the link gives a first prediction.

    python -m benchmarks.device.browser fleet BUNDLE      # needs: edgewit data fetch banking77
    python -m benchmarks.device.browser opening BUNDLE

Both need Chromium on PATH, and `edgewit data fetch browser-runtime`. Chromium's own CPU throttling passes
over workers, so the pages' processes are stopped and continued instead, which needs Linux or macOS.
"""

import argparse
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from sklearn.metrics import f1_score

from benchmarks.harness.live_fleet import judge, wait_until
from benchmarks.harness.phones import PHONE, Phone, as_table, chromium, lasting_profile
from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.join_link import join_link
from edgewit.coordinator.store import Store
from edgewit.demo.links import LinkQuality, Relay
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings
from edgewit.texts.datasets.public import load_splits
from edgewit.texts.text import Example

LINE = LinkQuality(delay_s=0.02, up_bytes_per_s=5e6 / 8, down_bytes_per_s=20e6 / 8)
NAMES = ("first", "second", "third")

_SLICE_S = 0.005


class Outcome(NamedTuple):
    """Macro F1 on the test split: the shared head's, and the mean of the three devices' own predictions."""

    shared_f1: float
    personal_f1: float
    rounds: int
    whole_rounds: int
    seconds: float
    leaked: int


@contextmanager
def slowed(times: float) -> Iterator[None]:
    """Let the pages of the browsers that this process started run for one part in `times`."""
    over = threading.Event()

    def signal(pages: Sequence[psutil.Process], act: Callable[[psutil.Process], None]) -> None:
        for page in pages:
            with suppress(psutil.Error):
                act(page)

    def throttle() -> None:
        while not over.is_set():
            pages = []
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    pages += [child] if "--type=renderer" in " ".join(child.cmdline()) else []
            for _ in range(10):
                signal(pages, psutil.Process.suspend)
                time.sleep(_SLICE_S * (times - 1))
                signal(pages, psutil.Process.resume)
                time.sleep(_SLICE_S)

    thread = threading.Thread(target=throttle)
    if times > 1:
        thread.start()
    try:
        yield
    finally:
        over.set()
        if times > 1:
            thread.join()


def run_fleet(
    bundle: Bundle,
    shares: Sequence[Sequence[Example]],
    test: Sequence[Example],
    browsers: int,
    secure: bool,
    times: float,
) -> Outcome:
    labels = sorted({example.label for example in test})
    tables = [[(example.text, example.label) for example in share] for share in shares]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = make_settings({"min_devices": 3, "secure_aggregation": secure, "text_privacy": "off"})
        token = create_run(folder / "run", bundle, first_head(bundle, labels), settings).token
        processes, store = stack.enter_context(Processes(folder)), stack.enter_context(Store(folder / "run"))
        coordinator, url = processes.coordinator(folder / "run")
        relay, browser = stack.enter_context(Relay(url, record=True)), stack.enter_context(chromium())
        started, phones, devices = time.monotonic(), [], []
        with slowed(times):
            for name, table in zip(NAMES[:browsers], tables, strict=False):
                phones.append(
                    Phone(browser.new_context(**PHONE), join_link(relay.url, token), 600).join(
                        name, any_budget=True
                    )
                )
                phones[-1].add_file(as_table(table))
            for name, table in zip(NAMES[browsers:], tables[browsers:], strict=True):
                devices.append(
                    stack.enter_context(
                        Device.join(url, token, home=folder / name, name=name, text_privacy=False)
                    )
                )
                devices[-1].add(table)
                processes.agent(folder / name)
            wait_until(lambda: store.run().reports_done, processes.children, 3000)
        seconds, head = time.monotonic() - started, store.head(store.run().served)
        for phone, table in zip(phones, tables, strict=False):
            phone.wait_until_fitted(head.sha256, len(set(table)))
        wait_until(lambda: all(each.status().head_sha256 == head.sha256 for each in devices), [coordinator])
        texts = [example.text for example in test]
        said = [[phone.call("predict", text)["label"] for text in texts] for phone in phones]
        said += [[device.predict(text).label for text in texts] for device in devices]
        shared = [labels[place] for place in head.logits(Encoder(bundle).encode(texts)).argmax(axis=1)]
        sent, rounds = b"".join(block.data for block in relay.traffic), store.rounds()
        assert not [fault for phone in phones for fault in phone.faults]

    def f1(predicted: Sequence[str]) -> float:
        return 100 * float(f1_score([example.label for example in test], predicted, average="macro"))

    leaked = sum(text[:24].encode() in sent for table in tables[:browsers] for text, _ in table)
    whole = sum(closed.accepted == len(NAMES) for closed in rounds)
    return Outcome(f1(shared), statistics.mean(map(f1, said)), len(rounds), whole, seconds, leaked)


def fleet(bundle: Bundle, examples: int, times: float) -> None:
    splits = load_splits("banking77")
    drawn = [splits.train[place] for place in generator("browser", 0).permutation(len(splits.train))]
    shares, checks = [drawn[place :: len(NAMES)][:examples] for place in range(len(NAMES))], {}
    print("run     browsers  shared F1  personal F1  rounds  with all three  seconds")
    for kind in ("plain", "secure"):
        python, mixed = (
            run_fleet(bundle, shares, splits.test, count, kind == "secure", times) for count in (0, 2)
        )
        for count, each in ((0, python), (2, mixed)):
            print(
                f"{kind:<7} {count:>8} {each.shared_f1:>10.2f} {each.personal_f1:>12.2f} {each.rounds:>7} "
                f"{each.whole_rounds:>15} {each.seconds:>8.0f}",
                flush=True,
            )
        gap = max(abs(python.shared_f1 - mixed.shared_f1), abs(python.personal_f1 - mixed.personal_f1))
        checks |= {f"{kind}: within 1 F1": gap <= 1, f"{kind}: no text in the traffic": not mixed.leaked}
    judge(checks)


def opening(bundle: Bundle, times: float, repeats: int) -> None:
    """Each visit starts the browser afresh, and the owner agrees and types at once."""
    visits: dict[str, list[tuple[float, int]]] = {"first": [], "later": []}
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        run = Path(scratch, "run")
        token = create_run(run, bundle, first_head(bundle, ["later", "urgent"]), make_settings({})).token
        with Relay(processes.coordinator(run)[1], LINE) as relay:
            for repeat in range(repeats):
                for visit, found in visits.items():
                    with lasting_profile(Path(scratch, f"profile-{repeat}")) as context, slowed(times):
                        started, before = time.monotonic(), relay.bytes["down"]
                        phone = Phone(context, join_link(relay.url, token))
                        if visit == "first":
                            phone.agree()
                        phone.page.fill("#text", "The server room is on fire")
                        phone.page.wait_for_function("() => document.querySelector('#guess bdi')", polling=10)
                        found.append((time.monotonic() - started, relay.bytes["down"] - before))
                        phone.page.wait_for_function("() => navigator.serviceWorker.controller")
    for visit, found in visits.items():
        seconds, sizes = zip(*found, strict=True)
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"A {visit} visit: {statistics.median(seconds):.2f} s ({spread}), {max(sizes) / 1e6:.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("fleet", "opening"))
    parser.add_argument("bundle", type=Bundle.open)
    parser.add_argument("--slower", type=float, default=4, help="How many times the pages' CPU is slowed.")
    parser.add_argument("--examples", type=int, default=1000, help="On each device of a fleet.")
    parser.add_argument("--repeats", type=int, default=5, help="Of each kind of visit.")
    given = parser.parse_args()
    if given.what == "fleet":
        fleet(given.bundle, given.examples, given.slower)
    else:
        opening(given.bundle, given.slower, given.repeats)


if __name__ == "__main__":
    main()
