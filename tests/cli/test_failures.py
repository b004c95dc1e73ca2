import errno
import subprocess
import sys
from pathlib import Path

import pytest

CELLS = "cells.csv --bag sample --label diagnosis"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate cells.csv --bag sample", "--label: perhaps 'diagnosis'"),
        ("evaluate absent.csv --model atention", "Did you mean 'attention'?"),
        ("inspect absent.csv", "no file absent.csv"),
        (f"evaluate {CELLS} --model rie --param step=3", "Did you mean 'steps'?"),
        (f"evaluate {CELLS} --model rie --param steps", "a name and a value"),
        (f"evaluate {CELLS} --model rie --param steps=many", "a whole number"),
        (f"evaluate {CELLS} --by auc", "Did you mean"),
        (f"evaluate {CELLS} --positive tumor", "Did you mean 'tumour'?"),
        (f"evaluate {CELLS} --task regression", "labels that are numbers"),
        (f"evaluate {CELLS} --split a --folds 3", "leave out --folds"),
        ("predict cells.csv cells.csv", "not a bagwise model"),
        ("benchmark clustering --sets musk3", "Did you mean"),
    ],
)
def test_a_mistake_gets_one_clear_line(cli, cells, line, message):
    ran = cli(line, status=1)
    assert message in ran.err.splitlines()[-1]
    assert ran.out == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {CELLS} -o ./cells.csv", "would replace the input"),
        ("fit other.csv --labels cells.csv -o cells.csv", "would replace the input"),
        ("predict cells.csv other.csv --instances cells.csv", "would replace the input"),
        (f"fit {CELLS} -o nowhere/m", "does not exist"),
        (f"evaluate {CELLS} --report notes.txt", ".html"),
        ("predict m cells.csv -o out.xls", "which format"),
        ("predict m cells.csv -o a.csv --instances ./a.csv", "its own name"),
    ],
)
def test_outputs_are_refused_before_anything_is_read(cli, cells, line, message):
    before = Path("cells.csv").read_bytes()
    assert message in cli(line, status=1).err.splitlines()[0]
    assert Path("cells.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (MemoryError(), 1, "Out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), 1, "Out of memory"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left"),
    ],
)
def test_a_failed_fit_leaves_the_earlier_model(cli, cells, monkeypatch, failure, status, message):
    def fail(*_, **__):
        raise failure

    cli(f"fit {CELLS} --model mi-vlad -o m")
    earlier = Path("m").read_bytes()
    monkeypatch.setattr("bagwise.estimators.base.BagEstimator.fit", fail)
    assert message in cli(f"fit {CELLS} --model rie -o m", status).err.splitlines()[-1]
    assert Path("m").read_bytes() == earlier


def test_users_text_is_neither_markup_nor_an_escape(cli, cells, monkeypatch):
    names = {"normal": "[/bold]:smile:", "tumour": "a\x1b[2Jb"}
    cells.replace(names).rename(columns={"a": "\x1b]0;x\x07"}).to_parquet("odd.parquet")
    data = "odd.parquet --bag sample --label diagnosis"
    shown = [cli(f"inspect {data}"), cli(f"fit {data} --model rie --param steps=2 -o m")]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown.append(cli("predict m odd.parquet"))
    assert "[/bold]:smile:" in shown[0].out
    assert r"a\x1b[2Jb" in shown[2].out
    assert not any("\x1b" in ran.out + ran.err for ran in shown)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [("evaluate --help", "numpy pandas rich torch"), (f"inspect {CELLS}", "sklearn torch")],
)
def test_light_commands_import_nothing_heavy(cells, tmp_path, line, unwanted):
    code = (
        # Older versions of Typer import Rich themselves.
        f"import atexit, sys, typer; unwanted = set({unwanted.split()}) - set(sys.modules);"
        "from bagwise.cli.app import main;"
        "atexit.register(lambda: print(unwanted & set(sys.modules))); main()"
    )
    command = [sys.executable, "-c", code, *line.split()]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("set()\n")
