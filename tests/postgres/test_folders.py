"""Making, joining, moving and copying the folders of a run in PostgreSQL."""

import shutil

import pytest
from click.testing import CliRunner

from edgewit.cli.coordinator import coordinator
from edgewit.coordinator import actions
from edgewit.coordinator.config import CONFIG, read_values
from edgewit.coordinator.folder import copy_bundle
from edgewit.coordinator.moving import attach
from edgewit.coordinator.reconfigure import take_config
from edgewit.coordinator.store import STORE, Store
from edgewit.models.bundle import MANIFEST, Bundle
from edgewit.protocol.errors import EdgewitError
from tests.rig import Rig


@pytest.fixture
def database(empty_database):
    return empty_database


def command(*arguments):
    result = CliRunner().invoke(coordinator, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents(folder, tables):
    with Store(folder) as store, store.snapshot():
        return {
            table: {tuple(row) for batch in store.database.batches(table, columns) for row in batch}
            for table, columns in tables.items()
        }


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_init_keeps_the_password_to_one_private_file_and_refuses_a_second_run(
    tmp_path, bundle, postgres, database
):
    options = "--bundle", bundle.path, "--labels", "a,b", "--database", database
    said = command("init", tmp_path / "run", *options) + command("status", tmp_path / "run", "--json")
    assert postgres.password not in said and not (tmp_path / "run" / STORE).exists()
    assert files_with(tmp_path, postgres.password) == ["database.url"]
    assert (tmp_path / "run" / "database.url").stat().st_mode & 0o077 == 0
    before = command("tokens", tmp_path / "run")
    with pytest.raises(EdgewitError, match="already holds a run"):
        command("init", tmp_path / "other", *options)
    assert command("tokens", tmp_path / "run") == before and not (tmp_path / "other").exists()


def test_a_stale_config_undoes_nothing_and_its_own_edits_count(rig, database):
    first, second = rig.create(seed=1, deadline_s=50).folder, rig.root / "second"
    attach(second, database)
    command("set", first, "seed=2", "max_devices=77")
    (first / CONFIG).write_text((first / CONFIG).read_text().replace("\ndeadline_s", "\n# deadline_s"))
    take_config(rig.store)
    with (second / CONFIG).open("a") as file:
        file.write("keep_rounds = 9  # mine\n")
    with Store(second) as store:
        settings = take_config(store).settings
    assert (settings.seed, settings.max_devices, settings.keep_rounds) == (2, 77, 9)
    assert settings.deadline_s != 50 and "# mine" in (second / CONFIG).read_text()
    command("set", first, "keep_rounds=8")
    command("set", second, "seed=3")
    assert (take_config(rig.store).settings.keep_rounds, rig.run().settings.seed) == (8, 3)
    assert read_values(first / CONFIG) == read_values(second / CONFIG)


def test_a_bundle_that_came_in_on_one_host_reaches_another(rig, database, bundle, tmp_path):
    attach(rig.create().root / "second", database)
    shutil.copytree(bundle.path, tmp_path / "new")
    with (tmp_path / "new" / MANIFEST).open("a") as file:
        file.write("\n")
    new = copy_bundle(rig.store, Bundle.open(tmp_path / "new"))
    with Store(rig.root / "second") as store:
        assert new != rig.run().bundle and Bundle.open(store.bundle_path(new)).manifest == bundle.manifest


@pytest.mark.by_hand
def test_a_run_moves_there_and_back_in_mid_round_but_not_while_it_is_served(tmp_path, bundle, database):
    def refused(cause, *options):
        with pytest.raises(EdgewitError, match=cause):
            command("move", rig.folder, *options)

    with Rig(tmp_path, bundle, by_hand=True) as rig:
        first, second = rig.start(rounds=2, evaluate_every=0, strategy="fedavgm").puppets("a", "b")
        for puppet in (first, second, first):
            puppet.train()
        refused("being served", "--database", database)
        with pytest.raises(EdgewitError, match="a run of its own"):
            attach(rig.folder, database)
        rig.halt()
        tables = rig.store.database.tables()
        rig.store.close()
        before = contents(rig.folder, tables)
        assert len(before["uploads"]) == 1 and before["momentum"]
        command("move", rig.folder, "--database", database)
        assert contents(rig.folder, tables) == before and not (rig.folder / STORE).exists()

        rig.store = rig.enter_context(Store(rig.folder))
        assert rig.serve() and second.train().status == "accepted" and rig.run().done
        refused("being served", "--sqlite")
        refused("already in postgresql://edgewit@", "--database", database)
        rig.halt()
        attach(tmp_path / "second", database)
        before = contents(rig.folder, tables)
        command("move", tmp_path / "second", "--sqlite")
        assert contents(tmp_path / "second", tables) == before
        assert len(list((tmp_path / "second" / "bundles").iterdir())) == 1
        refused("holds no run", "--sqlite")


@pytest.mark.by_hand
def test_a_backup_of_a_served_run_has_no_password_and_goes_on_by_itself(rig, postgres, database):
    first, second = rig.start(rounds=1, evaluate_every=0).puppets("a", "b")
    attach(rig.root / "second", database)
    command("set", rig.folder, "max_devices=77")
    first.train()
    command("backup", rig.root / "second", rig.root / "copy")
    assert not files_with(rig.root / "copy", postgres.password)
    rig.halt()
    original, rig.folder = rig.store, rig.root / "copy"
    rig.store = rig.enter_context(Store(rig.folder))
    assert rig.serve() and second.train().status == "accepted"
    assert rig.store.rounds()[0].accepted == 2 and rig.run().settings.max_devices == 77
    assert original.run().round == 0


@pytest.mark.parametrize("moves", [["--database"], ["--database", "--sqlite"]])
def test_a_command_that_opened_the_run_before_a_move_is_told_to_try_again(tmp_path, bundle, database, moves):
    with Rig(tmp_path, bundle, by_hand=True) as rig:
        opened = [rig.create().store]
        for option in moves:
            command("move", rig.folder, *([option, database] if option == "--database" else [option]))
            for earlier in opened:
                with pytest.raises(EdgewitError, match="moved"):
                    actions.revoke_token(earlier, rig.keys.token)
            opened.append(rig.enter_context(Store(rig.folder)))
        actions.revoke_token(opened[-1], rig.keys.token)
        assert "enrol" not in command("tokens", rig.folder)
