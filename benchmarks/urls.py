"""Reading, training and prediction on 50,000 and 500,000 generated URLs, beside trigram TF-IDF.

Both sides predict from the file of new URLs, so parsing is included. Takes about four minutes.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_fresh_process, print_table, timed, watched
from nested_quality import trigram_pipeline

import bagwise as bw

SIZES = (50_000, 500_000)


def generate(count, seed):
    """Made-up words in both classes, at different rates, with as many bytes as real URLs have."""
    letters, rng = np.array(list("abcdefghiklmnoprstuvwy")), np.random.default_rng(0)
    words = np.array(["".join(rng.choice(letters, rng.integers(3, 11))) for _ in range(50_000)])
    words, rng = words.astype(object), np.random.default_rng(seed)
    bad = rng.random(count) < 0.4

    def some(share=1.0, before=""):
        ranks = (len(words) ** rng.random(count)).astype(int)
        shifted = np.where(bad & (rng.random(count) < 0.6), (7 * ranks + 500) % len(words), ranks)
        return np.where(rng.random(count) < share, before + words[shifted], "")

    def number(share, before):
        digits = rng.integers(10**8, size=count).astype(str).astype(object)
        return np.where(rng.random(count) < share, before + digits, "")

    host = np.where(rng.random(count) < 0.6, "www.", "") + some() + some(0.5) + ".example"
    path = some(0.9, "/") + some(0.7, "/") + some(0.5, "-") + some(0.4, "/") + number(0.2, "/")
    ending = np.where(rng.random(count) < np.where(bad, 0.5, 0.1), ".php", "")
    url = host + path + some(0.5, "/") + ending + number(np.where(bad, 0.3, 0.1), "?id=")
    return pd.DataFrame({"url": url, "label": np.where(bad, "bad", "good")})


def with_bagwise(train, new):
    model = bw.BagClassifier(random_state=0)
    reading, data = timed(lambda: bw.read(train, label="label"))
    fitting, _ = timed(lambda: model.fit(data.bags, data.y))
    options = data.options | {"for_model": True}
    return reading, fitting, *timed(lambda: model.predict(bw.read(new, **options).bags), 2)


def with_tfidf(train, new):
    model = trigram_pipeline()
    reading, frame = timed(lambda: pd.read_csv(train))
    fitting, _ = timed(lambda: model.fit(frame.url, frame.label))
    return reading, fitting, *timed(lambda: model.predict(pd.read_csv(new).url), 2)


def measured(run, train, new):
    return watched(lambda: run(train, new))[1:]


def main(sizes=SIZES):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        train, new = Path(folder, "train.csv"), Path(folder, "new.csv")
        for count in sizes:
            generate(count, 1).to_csv(train, index=False)
            unseen = generate(count, 2)
            unseen[["url"]].to_csv(new, index=False)
            for name, run in (("bagwise", with_bagwise), ("TF-IDF", with_tfidf)):
                peak, (reading, fitting, seconds, labels) = in_fresh_process(
                    measured, run, train, new
                )
                figures = [f"{reading:.2f}", f"{fitting:.1f}", f"{count / seconds:,.0f}"]
                accuracy = np.mean(labels == unseen.label)
                rows.append([f"{count:,}", name, *figures, f"{peak / 1e9:.2f}", f"{accuracy:.3f}"])
    header = ["URLs", "model", "read, s", "fit, s", "predicted a second", "peak GB", "accuracy"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
