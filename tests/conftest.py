import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data that holds `benchmarks/`, `formats/`, `nested/` and `tables/`."""
    benchmarks = Path(os.environ.get("BAGWISE_DATA", "")).resolve()
    if not (benchmarks.parent / "formats").is_dir():
        pytest.skip("needs the public data: set BAGWISE_DATA to its benchmarks folder")
    return benchmarks.parent
