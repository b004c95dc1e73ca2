"""Installed copies work away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bagwise as bw

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
LOCALLY = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(source, tmp_path):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *LOCALLY, "-w", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *LOCALLY, "--target", site, package], check=True)

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert str(site) in run("-c", "import bagwise as b; print(b.datasets.names(), b.__file__)")
    assert "ROC AUC" in run(site / "bin" / "bagwise", "demo")
    assert "<svg" in (page := (tmp_path / "bagwise-demo.html").read_text()) or "<img" in page


def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    (tmp_path / "slide.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    with pytest.raises(bw.InputError, match=r"pip install 'bagwise\[slides\]'"):
        bw.read(tmp_path)
    with (
        pytest.raises(bw.InputError, match=r"bagwise\[cluster\]"),
        bw.using(client="tcp://127.0.0.1:1"),
    ):
        pass
