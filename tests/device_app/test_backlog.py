"""Finding the texts that have no features yet."""

import numpy as np

from edgewit.device_app.store import Store, erasing


def encode(store, feature_id, count):
    found = store.features.unencoded(feature_id, count)
    store.features.save(feature_id, [(text_id, np.ones(2)) for text_id, _ in found])
    return [text for _, text in found]


def test_a_backlog_costs_the_same_however_many_texts_are_finished(tmp_path):
    def steps(finished):
        with Store(tmp_path / str(finished), create=True) as store:
            store.examples.add([(str(number), "a") for number in range(640 + finished)])
            encode(store, "encoder", finished)
            ticks = []
            store._connection.set_progress_handler(lambda: ticks.append(1), 100)
            while encode(store, "encoder", 64):
                pass
            spent = len(ticks)
            assert store.features.count("encoder") == 640 + finished
            return spent

    assert steps(20_000) < 1.2 * steps(10)


def test_the_backlog_follows_removals_and_a_change_of_encoder(tmp_path):
    with Store(tmp_path, create=True) as store:
        store.examples.add([("One", "a"), ("Two", "a"), ("Three", "a")])
        assert encode(store, "old", 1) == ["Three"]
        erasing.delete_text(store, "Two")
        store.examples.rate("Four", {"a": True})
        late = store.features.unencoded("old", 9)
        assert [text for _, text in late] == ["Four", "One"]
        store.features.drop_others("new")
        store.features.save("old", [(text_id, np.ones(2)) for text_id, _ in late])
        assert encode(store, "new", 9) == ["Four", "Three", "One"] and not store.features.unencoded("new", 9)
