"""A pooling is one new file and one entry in a list."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bagwise

POOLING = """
from bagwise.nn.pooling.base import Pool, Pooled


class MeanSquare(Pool):
    def reduce(self, x, segments):
        return Pooled(segments.mean(x.square()))
"""

USE = """
import numpy as np
import bagwise as bw
from samples import planted_bags

(bags, y), (new, truth) = (planted_bags(80, seed=seed, shift=8) for seed in (0, 1))
model = bw.RIEClassifier(pooling="square", instance_weight=0, random_state=0).fit(bags, y)
assert model.score(new, truth) >= 0.9
model.save("model.bagwise")
assert np.array_equal(bw.load("model.bagwise").predict_proba(new), model.predict_proba(new))
in_pieces = model.predict_proba([np.tile(new[1], (9000, 1))])
assert np.allclose(in_pieces, model.predict_proba(new[1:2]), atol=1e-3)
assert np.isfinite(bw.BagEmbedder(pooling="square", steps=5).fit_transform(bags)).all()
assert '"square"' in bw.BagEmbedder.__doc__
"""


def test_a_new_pooling_trains_saves_loads_and_predicts(tmp_path):
    pooling = shutil.copytree(Path(bagwise.__file__).parent, tmp_path / "bagwise") / "nn/pooling"
    (pooling / "square.py").write_text(POOLING)
    with (pooling / "__init__.py").open("a") as listing:
        listing.write("from .square import MeanSquare\nPOOLINGS['square'] = (MeanSquare,)\n")
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, check=True)
