"""Where benchmark files are: in `BAGWISE_DATA`, in the user's cache, or still to be downloaded."""

import csv
import hashlib
import os
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import platformdirs

from bagwise.errors import InputError

HOST = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    #: Its place in the data folder, such as `musk2/musk2.mat`.
    file: str
    repository: str
    commit: str
    path: str
    sha256: str

    @property
    def url(self) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{self.path}"


@cache
def manifest() -> dict[str, list[Remote]]:
    """List the files of each folder, the one to read first."""
    folders: dict[str, list[Remote]] = {}
    listing = resources.files("bagwise.datasets").joinpath("files.csv").read_text("utf-8")
    for row in csv.DictReader(listing.splitlines()):
        folders.setdefault(row["file"].partition("/")[0], []).append(Remote(**row))
    return folders


def homes() -> list[Path]:
    """List the folders to look in. Downloads go to the last."""
    named = os.environ.get("BAGWISE_DATA")
    return [*([Path(named).expanduser()] if named else []), platformdirs.user_cache_path("bagwise")]


def fetch(folder: str) -> list[Path]:
    """Return the paths of a set's files, downloaded if need be and checked against their hashes."""
    remotes = manifest()[folder]
    whole = (home for home in homes() if all((home / each.file).is_file() for each in remotes))
    home = next(whole, homes()[-1])
    for remote in remotes:
        if not (path := home / remote.file).is_file():
            _download(remote, home, remotes)
        elif hashlib.sha256(path.read_bytes()).hexdigest() != remote.sha256:
            raise InputError(
                f"{path} is not the published file: its SHA-256 hash differs. Delete it to have it "
                f"downloaded again from {remote.url}, or read it as it is by giving its path."
            )
    return [home / remote.file for remote in remotes]


def _download(remote: Remote, home: Path, remotes: list[Remote]) -> None:
    import pooch

    path = home / remote.file
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(remote.url, remote.sha256, path.name, path.parent, downloader=downloader)
    except ValueError as error:
        raise InputError(
            f"The download of {remote.url} is not the published file: its SHA-256 hash differs, so "
            "it was discarded. Try again, or from another network."
        ) from error
    except OSError as error:
        wanted = "".join(
            f"\n  {each.url}\n    as {homes()[0] / each.file}"
            for each in remotes
            if not (homes()[0] / each.file).is_file()
        )
        raise InputError(
            f"Could not download {remote.file} ({type(error).__name__}). On a machine that is "
            f"online, fetch and save:{wanted}\nBAGWISE_DATA can name another folder of this layout."
        ) from error
