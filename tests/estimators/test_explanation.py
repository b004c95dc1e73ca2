import numpy as np
import pytest
from faithfulness import exact_shapley, removal_effects
from hypothesis import given
from hypothesis import strategies as st
from samples import planted_bags
from scipy import sparse

import bagwise as bw
from bagwise.data.convert import as_bags
from bagwise.data.nodes import dense
from bagwise.data.source import BagSource
from bagwise.datasets.digits import digit_bags
from bagwise.estimators.explain import coalitions
from bagwise.estimators.explain.contributions import contributions
from bagwise.estimators.neural.rie import RIEClassifier, RIERegressor
from bagwise.estimators.predictor import Classifier
from bagwise.tasks.binary import Binary
from bagwise.tasks.multiclass import Multiclass
from bagwise.tasks.multilabel import Multilabel

QUICK = {"members": 2, "steps": 100, "hidden": 16, "random_state": 0}


class Rule(Classifier):
    """A model that is a function of a bag's matrix, and counts the instances that it is shown."""

    def __init__(self, rule, task="binary", classes=2):
        self.rule, self.seen = rule, 0
        self.task_ = {"binary": Binary, "multiclass": Multiclass, "multilabel": Multilabel}[task](
            np.arange(classes)
        )

    def _scores(self, bags):
        self.seen += bags.sizes.sum()
        return np.array([np.atleast_1d(self.rule(dense(bag))) for bag in bags])


def highest(bag):
    return bag[:, 0].max()


def shares_of(model, bag):
    return contributions(model, as_bags([bag]))


def column(*values):
    return np.array(values, dtype=float)[:, None]


@pytest.fixture(scope="module", params=["binary", "multiclass", "multilabel", "regression"])
def fitted(request):
    bags, y = planted_bags(48, classes=2 if request.param == "binary" else 3, sizes=(1, 14))
    if request.param == "regression":
        return RIERegressor(**QUICK).fit(bags, 100 + 20.0 * y), bags
    y = y[:, None] == [1, 2] if request.param == "multilabel" else np.array(list("abc"))[y]
    return RIEClassifier(**QUICK).fit(bags, y), bags


def predicted(model, bags):
    return getattr(model, "predict_proba", model.predict)(bags).reshape(len(bags), -1)


def test_contributions_add_up_to_the_prediction_less_the_baseline(fitted):
    model, bags = fitted
    frame = model.explain(bags)
    assert list(frame) == ["bag", "instance", "class", "contribution"]
    totals = frame.groupby(["bag", "class"])["contribution"].sum().unstack()
    np.testing.assert_allclose(totals + frame.attrs["baseline"], predicted(model, bags), atol=1e-4)
    expected = {"multiclass": 1 / 3, "regression": 120}.get(model.task_.name, 0.5)
    assert frame.attrs["baseline"] == pytest.approx(expected)


def test_tiny_bags_get_exact_shapley_values(fitted):
    model, bags = fitted
    for bag in [bag for bag in bags if len(bag) <= 5][:6]:
        baseline = model.explain([bag]).attrs["baseline"]
        exact = exact_shapley(lambda parts: predicted(model, parts), bag, baseline)
        np.testing.assert_allclose(shares_of(model, bag), exact, atol=1e-4)


def test_order_other_bags_and_storage_change_nothing(fitted):
    model, bags = fitted
    among = np.split(contributions(model, as_bags(bags)), np.cumsum(list(map(len, bags))))
    for bag, shares in zip(bags[:8], among, strict=False):
        np.testing.assert_allclose(shares_of(model, bag[::-1])[::-1], shares, atol=1e-4)
        np.testing.assert_allclose(shares_of(model, sparse.csr_array(bag)), shares, atol=1e-4)


def test_copies_of_an_instance_get_equal_credit(fitted):
    model, bags = fitted
    shares = shares_of(model, np.tile(bags[1], (7, 1))).reshape(7, len(bags[1]), -1)
    np.testing.assert_allclose(shares, shares[[0] * 7], atol=1e-4)


@bw.forcing()
def test_ids_labels_and_empty_bags():
    bags, y = planted_bags(20)
    model = RIEClassifier(**QUICK).fit(bags, np.array(["no", "yes"])[y])
    frame = model.explain(bw.Bags(np.ones((3, 6)), [0, 0, 2, 2, 3], ids=list("abcd")))
    assert frame["bag"].tolist() == list("bbbbdd")
    assert frame["instance"].tolist() == [0, 0, 1, 1, 0, 0]
    assert frame["class"].tolist() == ["no", "yes"] * 3
    assert model.explain(bw.Bags(np.ones((0, 6)), [0, 0])).empty


@pytest.mark.parametrize("name", ["auto", "attention", "mi-svm", "mi-kernel", "citation-knn"])
@bw.forcing()  # the subsets of one bag are many copies of its odd row
def test_any_model_is_explained_by_its_own_predictions(name):
    bags, y = planted_bags(40, sizes=(3, 10), shift=7)
    model = bw.make_model(name)
    model.set_params(**{k: v for k, v in QUICK.items() if k in model.get_params()}).fit(bags, y)
    frame = model.explain(bags).query("`class` == 1")
    totals = frame.groupby("bag")["contribution"].sum()
    np.testing.assert_allclose(totals + 0.5, model.predict_proba(bags)[:, 1], atol=1e-5)
    exact = np.concatenate([exact_shapley(model.predict_proba, bag, 0.5) for bag in bags[:20]])
    assert np.corrcoef(frame["contribution"][: len(exact)], exact[:, 1])[0, 1] > 0.9


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_the_classic_rule_gets_exact_shapley_values(scores):
    model, bag = Rule(highest), column(*scores)
    exact = exact_shapley(model.predict_proba, bag, 0.5)
    np.testing.assert_allclose(shares_of(model, bag), exact, atol=2e-3)


@pytest.mark.parametrize("sufficient", [2, 10, 60])
@pytest.mark.parametrize("others", [1, 40, 5000])
@pytest.mark.parametrize("finding", [0, 1])
def test_instances_that_each_suffice_all_get_credit(sufficient, others, finding):
    rng = np.random.default_rng(0)
    bag = column(*rng.uniform(0.98, 1, sufficient), *rng.uniform(0, 0.02, others))
    model = Rule(highest if finding else lambda bag: 1 - highest(bag))
    shares = shares_of(model, bag)[:, finding]
    assert shares[:sufficient].min() > 0.4 / sufficient
    assert shares[sufficient:].max() < 0.02 / sufficient


def test_instances_that_are_needed_together_share_the_credit():
    bag = np.zeros((30, 2))
    bag[3, 0] = bag[7, 1] = 1
    model = Rule(lambda bag: bag.max(axis=0) @ [0.02, 0.01] + 0.97 * bag.max(axis=0).prod())
    shares = shares_of(model, bag)[:, 1]
    np.testing.assert_allclose(shares[[3, 7]], 0.48, atol=0.02)


def test_evidence_against_is_negative():
    bag = column(0.4, -0.3, *np.zeros(20))
    shares = shares_of(Rule(lambda bag: 0.5 + bag.sum()), bag)[:, 1]
    np.testing.assert_allclose(shares, bag[:, 0], atol=1e-3)


def test_each_likely_label_finds_its_own_instance():
    bag = np.zeros((40, 30))
    bag[np.arange(8), np.arange(8) + 20] = 1
    shares = shares_of(Rule(lambda bag: bag.max(axis=0), "multilabel", 30), bag)
    assert shares[:, 20:28].argmax(axis=0).tolist() == list(range(8))
    np.testing.assert_allclose(shares.sum(axis=0) + 0.5, bag.max(axis=0), atol=1e-9)


@pytest.mark.parametrize(("size", "passes"), [(10, 19), (1000, 19), (40_000, 3)])
def test_the_model_sees_each_instance_a_bounded_number_of_times(size, passes):
    model = Rule(highest)
    shares_of(model, np.random.default_rng(0).random((size, 1)))
    assert model.seen <= passes * size


class Metered(BagSource):
    """Bags that are not in memory, and that record the size of each read."""

    def __init__(self, bags, reads):
        self.bags, self.ids, self.reads = bags, bags.ids, reads

    sizes = property(lambda self: self.bags.sizes)
    width = property(lambda self: self.bags.width)

    def take(self, index):
        return Metered(self.bags.take(index), self.reads)

    def _read(self, bags):
        self.reads.append(bags.sizes.sum())
        return bags

    def load(self, start=0, stop=None):
        return self._read(self.bags.load(start, stop))

    def piece(self, *run):
        return self._read(self.bags.piece(*run))

    def subsets(self, index, rows):
        return self._read(self.bags.subsets(index, rows))


def test_a_large_bag_is_read_in_pieces_and_its_rare_instances_are_found(monkeypatch):
    # One of a GPU's pieces holds more than this whole bag.
    model = RIEClassifier(**QUICK, device="cpu").fit(*planted_bags(40, shift=8))
    values = np.random.default_rng(0).normal(size=(100_000, 6)).astype(np.float32)
    values[[5, 70_000], 0] += 12
    bags, reads = as_bags([values, values[:3]]), []
    in_memory = contributions(model, bags)
    monkeypatch.setattr(coalitions, "rows_per_call", lambda bags: 2**12)
    on_disk = contributions(model, Metered(bags, reads))
    assert max(reads) < len(values)
    assert set(np.argsort(on_disk[:100_000, 1])[-2:]) == {5, 70_000}
    np.testing.assert_allclose(on_disk, in_memory, atol=1e-5)


def assert_faithful(model, data):
    model.fit(data.bags[::2], data.y[::2])
    effects = removal_effects(model, data.bags[1::2])
    top, random = effects.mean(axis=0)
    assert len(effects) >= 10
    assert top > max(3 * random, 0.1)


def test_faithful_on_digit_bags():
    assert_faithful(RIEClassifier(random_state=0), digit_bags(sizes=(14, 20), bags=100))


def test_faithful_on_newsgroups(shared_data):
    assert_faithful(RIEClassifier(random_state=0), bw.datasets.load("news.alt.atheism"))
