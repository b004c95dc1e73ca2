"""How far a prediction moves when the instances that explain it are taken away."""

import numpy as np

from bagwise.estimators.explain.contributions import contributions


def removal_effects(model, bags, removed=3, draws=10):
    """For each bag predicted to be of the second class: the fall in its probability without its
    top instances, and without as many random ones."""
    probability = model.predict_proba(bags)[:, 1]
    chosen = np.flatnonzero((probability > 0.5) & (bags.sizes > removed))
    if not len(chosen):
        return np.empty((0, 2))
    bags, rng = bags.take(chosen), np.random.default_rng(0)

    def fall(ranking):
        parts = np.split(ranking, bags.offsets[1:-1])
        kept = [np.sort(np.argsort(part)[:-removed]) for part in parts]
        rest = bags.subsets(np.arange(len(bags)), kept)
        return probability[chosen] - model.predict_proba(rest)[:, 1]

    at_random = np.mean([fall(rng.random(bags.sizes.sum())) for _ in range(draws)], axis=0)
    return np.column_stack([fall(contributions(model, bags)[:, 1]), at_random])


def exact_shapley(predict, bag, baseline):
    """From the definition. `predict` takes a list of bags, and gives a row for each."""
    from scipy.special import comb

    size, subsets = len(bag), np.arange(2 ** len(bag))
    holds = (subsets[:, None] >> np.arange(size) & 1).astype(bool)
    answers = predict([bag[kept] for kept in holds[1:]])
    answers = np.concatenate([np.full_like(answers[:1], baseline), answers])
    values = []
    for instance in range(size):
        without = subsets[~holds[:, instance]]
        weights = 1 / (size * comb(size - 1, holds[without].sum(axis=1)))
        values.append(weights @ (answers[without | 1 << instance] - answers[without]))
    return np.array(values)
