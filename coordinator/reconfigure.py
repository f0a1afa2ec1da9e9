"""Changing a run's settings, so that its store and its config file agree and its history tells of it."""

import time
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from ..federation.resting import woken
from ..federation.run import Run, with_settings
from ..federation.tuning.choosing import is_automatic
from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings, checked_values, make_settings
from ..storage.folders import replace_file
from .actions import live_run
from .config import CONFIG, catch_up, note_shared, read_config, read_values, with_values
from .errors import Conflict
from .store import Store

_CHOSEN = "the run's choice"


def change_settings(store: Store, wanted: Mapping[str, object]) -> str:
    """Take `wanted`, and any edits that wait in the config file, from the next round on.

    Returns what changed, in words, or nothing if the run had those settings already.
    """
    path, values = store.folder / CONFIG, checked_values(wanted)
    before = None
    try:
        with store.transaction():  # its lock also keeps other commands from the file
            catch_up(store)
            run, edits = live_run(store), read_values(path)
            try:
                changed = _changed(run, make_settings(edits | values, store.defaults()), "rounds" in values)
            except EdgewitError as error:
                raise type(error)(f"{error}{_fault_of_the_file(store, error)} Nothing was changed.") from None
            _check_budget(run, changed)
            told = _save(store, run, changed, "Set")
            # The file goes first: after a crash, the next `serve` brings the store into step with it.
            data = path.read_bytes()
            replace_file(path, with_values(data, values))
            before = data
            taken = _share(store)
    except BaseException:
        if before is not None:
            replace_file(path, before)
        raise
    if store.shared:
        note_shared(store.folder, taken)
    return told


def take_config(store: Store) -> Run:
    """Give the run the settings of its config file. It must not be called inside a transaction."""
    with store.transaction():
        catch_up(store)
        run = store.run()
        changed = _changed(run, read_config(store.folder, store.defaults()), False)
        is_upgrade = (
            changed.settings.text_privacy != run.settings.text_privacy == "off" and not changed.simulated
        )
        _save(store, run, changed, f"{'An upgrade or an' if is_upgrade else 'An'} edit of {CONFIG} set")
        taken = _share(store)
    if store.shared:
        note_shared(store.folder, taken)
    return store.run()


def _share(store: Store) -> dict[str, object]:
    """Let other hosts have the config file's values, and return them."""
    values = read_values(store.folder / CONFIG)
    if store.shared:
        store.shared.save_config(values)
    return values


def _changed(run: Run, settings: Settings, names_rounds: bool) -> Run:
    changed = with_settings(run, settings)
    if names_rounds or _value(changed.settings, "rounds") != _value(run.settings, "rounds"):
        # Rounds were added to the old plan, and would make the new one end somewhere unasked for.
        return replace(changed, extra_rounds=run.first_round)
    return changed


def _check_budget(run: Run, changed: Run) -> None:
    begun = run.phase.round if run.phase else run.round
    spend = replace(changed, round=begun).spend
    if spend and spend.epsilon > spend.budget and spend.budget < run.settings.dp_epsilon:
        raise Conflict(
            f"dp_epsilon cannot be {spend.budget:g}, since the rounds up to {begun:,} cost "
            f"{spend.epsilon:.3g}. To spend no more, stop the run. Nothing was changed."
        )


def _fault_of_the_file(store: Store, error: EdgewitError) -> str:
    """A pointer to the config file, if it has this fault by itself."""
    try:
        with_settings(store.run(), make_settings(read_values(store.folder / CONFIG), store.defaults()))
    except EdgewitError as own:
        if str(own) == str(error):
            return f" That comes from an edit of {store.folder / CONFIG}."
    return ""


def _save(store: Store, run: Run, changed: Run, verb: str) -> str:
    names = [field.name for field in msgspec.structs.fields(Settings) if field.name != "automatic"]
    pairs = {name: (_value(run.settings, name), _value(changed.settings, name)) for name in names}
    parts = [f"{name} to {new} (was {old})" for name, (old, new) in pairs.items() if old != new]
    told = f"{verb} {', '.join(parts)}." if parts else ""
    if not told and changed.extra_rounds != run.extra_rounds:
        told = f"{verb} rounds to {changed.settings.rounds}, without those that had been added."
    if told:
        store.events.add("settings", run.round, told, time.time())
    if bool(changed.settings.text_mu) != bool(run.settings.text_mu):
        changed = store.forget_answers(
            replace(changed, period=replace(changed.period, after_round=run.round))
        )
    elif changed.settings.text_mu != run.settings.text_mu:  # devices may refuse the open phase's budget
        changed = store.cancel_phase(changed)
    store.save_run(woken(changed) if told and (run.done or not changed.last_round) else changed)
    return told


def _value(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    if is_automatic(settings, name):
        return _CHOSEN
    if isinstance(value, str):
        return value or '""'
    return str(value).lower().removesuffix(".0")
