"""A new query is one class, and works under every aggregation and schedule, live and simulated."""

import numpy as np
import pytest

from edgewit.federation.answers import Addends, Answer, Part
from edgewit.federation.queries import QUERIES
from edgewit.federation.queries.interface import Query
from edgewit.protocol.tensors import check_layout
from edgewit.simulation import Layout, simulate
from tests.federation.test_tuning import made_up
from tests.rig import rated

RUNS = [
    {},
    {"aggregator": "median"},
    {"secure_aggregation": True},
    {"schedule": "buffered", "cohort_size": 3},
]


@pytest.fixture(scope="module")
def bundle(one_block):
    return one_block


class Census(Query):
    """Counts each label's examples, once, before the first round."""

    kind, title = "census", "The census"
    found = None

    def answers(self, cohort, task):
        for device, figures in self.figures(cohort, task):
            yield Answer(device, figures)

    def figures(self, cohort, task):
        for own in cohort.examples():
            yield own.device, {"counts": np.bincount(own.shard.labels, minlength=len(cohort.head.labels))}

    def addends(self, settings, head):
        return Addends({"counts": Part(len(head.labels), settings.max_examples)})

    def is_due(self, run, devices):
        return self.found is None

    def accept(self, answer, run, settings, head):
        check_layout(answer.tensors, {"counts": ("int64", (len(head.labels),))})
        return answer

    def conclude(self, batch, answers):
        self.found = sum(answer.tensors["counts"] for answer in answers).tolist()
        return batch.ended(batch.run)

    def conclude_sums(self, batch, sums):
        self.found = sums.totals["counts"].round().tolist()
        return batch.ended(batch.run)


@pytest.fixture
def census():
    usual, query = dict(QUERIES), Census()
    QUERIES.clear()
    QUERIES.update({query.kind: query} | usual)
    yield query
    del QUERIES[query.kind]


@pytest.mark.parametrize("settings", RUNS, ids=str)
def test_a_simulated_fleet_answers_it(census, bundle, settings):
    data, features = made_up([3, 2, 1], 0.5, 300)
    given = {"rounds": 2, "hold_out": False, "text_privacy": "off", **settings}
    result = simulate(data, bundle, given, Layout(partition="iid", devices=3), features=features)
    assert census.found == np.bincount(data.train.labels).tolist() and result.rounds == 2


@pytest.mark.by_hand
@pytest.mark.parametrize("settings", RUNS[2:], ids=str)
def test_real_agents_answer_it(census, rig, settings):
    rig.start(rounds=1, hold_out=False, evaluate_every=0, min_devices=3, **settings)
    examples = rated(count=60)
    rig.train(*(rig.device(f"d{number}", examples[number::3]) for number in range(3)))
    assert census.found == [sum(label == name for _, label in examples) for name in rig.run().labels]
