import numpy as np
import pyarrow as pa
import pytest

from bagwise.data.nodes import Text
from bagwise.preprocessing.parsing.dates import holds_dates, parse_dates, to_iso

SPELLINGS = {
    "2024-03": "2024-03-01",
    "2024-03-05T10:00:00+01:00": "2024-03-05T09:00",
    "2024-03-05 10:00:00": "2024-03-05T10:00",
    "2024-03-05 10:00:00 -0230": "2024-03-05T12:30",
    "2024-03-05": "2024-03-05",
    "2024-03-05T10:00:00.25Z": "2024-03-05T10:00:00.25",
    "2024-03-05 10:00:00,5": "2024-03-05T10:00:00.5",
    "2024-03-05 10:00 UTC": "2024-03-05T10:00",
    "2024-03-05 10:00+02": "2024-03-05T08:00",
    "2024/3/5 1:05 pm": "2024-03-05T13:05",
    "2024.03.05": "2024-03-05",
    "05.03.24": "2024-03-05",
    "5/3/69, 10:00": "2069-03-05T10:00",
    "5-3-70": "1970-03-05",
    "5.3.2024 10:00": "2024-03-05T10:00",
    "10/Oct/2023:13:55:36 +0200": "2023-10-10T11:55:36",
    "10/Oct/2023:13:55:36": "2023-10-10T13:55:36",
    "3rd Mar 2024": "2024-03-03",
    "March 3rd, 2024": "2024-03-03",
    "Mar 13, 24": "2024-03-13",
    "13-Mar-24 10:20": "2024-03-13T10:20",
    "13 Mar 75": "1975-03-13",
    "Sept. 3 2024": "2024-09-03",
    "Wednesday, 13 March 2024": "2024-03-13",
    "Thu, 01 Feb 2024 12:00:00 GMT": "2024-02-01T12:00",
    "9999-12-31": "9999-12-31",
    "31/12/1600": "1600-12-31",
}


def seconds(moment):
    return np.datetime64(moment, "ms").astype(np.int64) / 1000


def test_every_spelling_is_read_alike_alone_and_among_others():
    expected = list(map(seconds, SPELLINGS.values()))
    assert parse_dates(pa.array(SPELLINGS), "dmy").tolist() == expected
    assert [parse_dates(pa.array([one]), "dmy")[0] for one in SPELLINGS] == expected


@pytest.mark.parametrize(
    "cell", ["2024-13-01", "2023-24", "31/02/2024", "13/13/2024", "1.2.3", "2024", "May", "10:30"]
)
def test_what_only_looks_like_a_date_is_none(cell):
    assert not holds_dates(pa.array([cell]))


def test_respelling_keeps_fractions_of_a_second():
    text = to_iso(Text.of(["5.3.2024 10:00:00.25", "None"]), "dmy")
    assert text.to_python() == ["2024-03-05 10:00:00.250000", None]
