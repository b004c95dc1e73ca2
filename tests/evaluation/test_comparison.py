import numpy as np
import pandas as pd
import pytest
from samples import planted_bags
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import InputError, cross_validate, datasets
from bagwise.evaluation.comparison import compare, rank_methods


def scored(last, **options):
    maxima = FunctionTransformer(lambda bags: np.array([bag.max(axis=0) for bag in bags]))
    return cross_validate(make_pipeline(maxima, last), *planted_bags(80), **options)


def test_the_clustering_papers_table_gives_its_printed_ranks():
    printed = datasets.published().query("paper == 'clustering'")
    table = printed.pivot(index="dataset", columns="method", values="accuracy")
    ranking = rank_methods(table)
    assert ranking.ranks.round(3).to_dict() == {"magnet": 1.389, "triplet": 1.722, "CPC": 2.889}
    assert round(ranking.critical_difference, 3) == 0.781
    expected = stats.friedmanchisquare(*table.to_numpy().T)
    assert (ranking.statistic, ranking.p_value) == pytest.approx(tuple(expected))


def test_methods_that_always_tie_do_not_differ():
    ranking = rank_methods(pd.DataFrame({"a": [0.1 + 0.2, 0.5], "b": [0.3, 0.5]}))
    assert (ranking.ranks.tolist(), ranking.p_value) == ([1.5, 1.5], 1)


@pytest.mark.parametrize("measure", [None, "log_loss"])
def test_a_real_gap_is_told_from_none(measure):
    results = {"guess": scored(DummyClassifier()), "bayes": scored(GaussianNB())}
    assert "more than chance" in compare(results, measure).verdict
    comparison = compare(results | {"twin": results["bayes"]}, measure)
    assert comparison.table.index.tolist() == ["bayes", "twin", "guess"]
    assert comparison.verdict.endswith("cannot tell it from 'twin'.")


def test_one_split_gives_no_test_and_different_folds_no_comparison():
    once = scored(GaussianNB(), split=["train"] * 60 + ["test"] * 20)
    assert compare({"a": once, "b": once}).ranking is None
    with pytest.raises(InputError, match="different folds"):
        compare({"a": scored(GaussianNB()), "b": scored(GaussianNB(), random_state=1)})
