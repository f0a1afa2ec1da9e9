"""The coordinator's side of one sum: what it has gathered, what it tells each device, and the opening."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import msgspec
import numpy as np
from msgspec.structs import replace

from ...protocol.messages import Neighbours
from . import shamir
from .graph import Graph
from .masks import KEY_BYTES, SEALED_BYTES, SecretKey, expand, pieces
from .stages import Keys


def seatable(offers: Mapping[str, Keys]) -> dict[str, Keys]:
    """Less any devices whose keys are another's, and any whose floor the rest would not reach."""
    owners = defaultdict(list)
    for name, keys in offers.items():
        for public in pieces(keys.public, KEY_BYTES):
            owners[public].append(name)
    copied = {name for names in owners.values() if len(names) > 1 for name in names}
    names = sorted(offers.keys() - copied, key=lambda name: offers[name].floor)
    while names and offers[names[-1]].floor > len(names):
        names.pop()
    return {name: offers[name] for name in names}


class Transcript(msgspec.Struct, frozen=True, dict=True):
    """The devices by their seats, with their public `keys` and their highest `floor`, of `asked` in all.

    `shared` have sent their shares, and `present` their masked inputs too, which add up to `total`.
    """

    asked: int
    names: tuple[str, ...]
    keys: tuple[bytes, ...]
    floor: int
    shared: tuple[str, ...] = ()
    present: tuple[str, ...] = ()
    total: bytes = b""

    @classmethod
    def of(cls, offers: Mapping[str, Keys], asked: int) -> "Transcript":
        """The seats follow from all the fresh keys, so they are new each time, and no device can pick one."""
        salt = hashlib.sha256(b"".join(sorted(keys.public for keys in offers.values()))).digest()
        names = sorted(offers, key=lambda name: hashlib.sha256(salt + offers[name].public).digest())
        floor = max(keys.floor for keys in offers.values())
        return cls(asked, tuple(names), tuple(offers[name].public for name in names), floor)

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self.names), self.floor)

    def neighbours_for_sharing(self) -> dict[str, Neighbours]:
        return {
            name: Neighbours(len(self.names), keys=b"".join(self.keys[holder] for holder in holders))
            for name, holders in zip(self.names, self.graph.holders, strict=True)
        }

    def with_shares(self, sealed: Mapping[str, bytes]) -> "Transcript":
        size = SEALED_BYTES * self.graph.holders.shape[1]
        return replace(self, shared=tuple(name for name in self.names if len(sealed.get(name, b"")) == size))

    def neighbours_for_masking(self, sealed: Mapping[str, bytes]) -> dict[str, Neighbours]:
        graph, shared, neighbours = self.graph, self._seats(self.shared), {}
        parcels = {name: pieces(sealed[name], SEALED_BYTES) for name in self.shared}
        for seat in np.flatnonzero(shared).tolist():
            places = np.flatnonzero(shared[graph.holders[seat]])
            senders = graph.holders[seat, places]
            own = [parcels[self.names[sender]][graph.place_of(seat, sender)] for sender in senders]
            neighbours[self.names[seat]] = Neighbours(
                len(self.shared), senders=tuple(places.tolist()), sealed=b"".join(own)
            )
        return neighbours

    def neighbours_for_unmasking(self) -> dict[str, Neighbours]:
        present = self._seats(self.present)
        return {
            name: Neighbours(len(self.present), present=tuple(np.flatnonzero(present[holders]).tolist()))
            for name, holders, is_present in zip(self.names, self.graph.holders, present, strict=True)
            if is_present
        }

    def could_open(self, present: tuple[str, ...], least: int) -> bool:
        """Whether a sum of these devices' inputs may be opened, and could be if they all stay."""
        seats = self._seats(present)
        return len(present) >= least and self.graph.joins(seats) and self._has_holders(seats, seats)

    def can_open(self, revealed: Mapping[str, bytes]) -> bool:
        return self._has_holders(self._seats(self.present), self._seats(tuple(self._whole(revealed))))

    def opened(self, revealed: Mapping[str, bytes], word: np.dtype) -> np.ndarray:
        """The sum of the present devices' inputs, once `can_open`."""
        graph, total = self.graph, np.frombuffer(self.total, word).copy()
        present, shares = self._seats(self.present), self._shares_by_owner(revealed)
        for seat in np.flatnonzero(self._needed(present)).tolist():
            points = sorted(shares[seat])[: graph.threshold]
            secret = shamir.combine(points, [shares[seat][point] for point in points])
            if present[seat]:
                total -= expand(secret, total)
                continue
            key = SecretKey(secret)
            for holder in graph.holders[seat]:
                if present[holder]:  # add what the absent device would have, which cancels its neighbour's
                    total += key.pair_mask(self.keys[holder][KEY_BYTES:], total)
        return total

    def _seats(self, names: tuple[str, ...]) -> np.ndarray:
        """Whether each seat's device is one of them."""
        chosen = set(names)
        return np.array([name in chosen for name in self.names])

    def _needed(self, present: np.ndarray) -> np.ndarray:
        """The seats whose masks are in the total."""
        return self._seats(self.shared) & present[self.graph.holders].any(axis=1)

    def _has_holders(self, present: np.ndarray, answering: np.ndarray) -> bool:
        counts = answering[self.graph.holders[self._needed(present)]].sum(axis=1)
        return bool((counts >= self.graph.threshold).all())

    def _whole(self, revealed: Mapping[str, bytes]) -> dict[str, int]:
        """The seats of the devices that have revealed one share for each of their senders."""
        sizes = KEY_BYTES * self._seats(self.shared)[self.graph.holders].sum(axis=1)
        return {
            name: seat
            for seat, name in enumerate(self.names)
            if name in revealed and len(revealed[name]) == sizes[seat]
        }

    def _shares_by_owner(self, revealed: Mapping[str, bytes]) -> dict[int, dict[int, bytes]]:
        """By the seat whose secret it is, each share under its point."""
        graph, shared, shares = self.graph, self._seats(self.shared), defaultdict(dict)
        for name, seat in self._whole(revealed).items():
            senders = graph.holders[seat][shared[graph.holders[seat]]].tolist()
            for owner, share in zip(senders, pieces(revealed[name], KEY_BYTES), strict=True):
                shares[owner][graph.place_of(seat, owner) + 1] = share
        return shares
