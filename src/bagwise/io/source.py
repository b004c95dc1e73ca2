"""A file, a stream or a folder to read from."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self

from bagwise.errors import InputError, did_you_mean

HEAD_BYTES = 2**16
MOST_UNZIPPED_BYTES = 2**32
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")  # tried where there is no byte-order mark
_BLANK = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte-order marks and white space


@dataclass(frozen=True)
class Source:
    """The bytes at `path`, or those in `data`: unzipped, and readable more than once."""

    name: str
    path: Path | None = None
    data: bytes = field(default=b"", repr=False)

    @classmethod
    def of(cls, given: Any) -> Self:
        """Open a path, "-" for standard input, or an open file."""
        if hasattr(given, "read"):
            data = given.read()
            name = str(getattr(given, "name", "the input"))
            source = cls(name, data=data.encode() if isinstance(data, str) else data)
        elif given == "-":
            source = cls("standard input", data=sys.stdin.buffer.read())
        elif (source := cls._of_path(os.fspath(given))).is_folder:
            return source
        if len(source.head) < HEAD_BYTES and not source.head.strip(_BLANK):
            raise InputError(f"{source.name} is empty. Check the step that was to write it.")
        return source

    @classmethod
    def _of_path(cls, name: str) -> Self:
        path = Path(os.path.expanduser(name))
        try:
            if path.is_file() or path.is_dir():
                return cls(name, path)
            return cls(name, data=path.read_bytes())  # A pipe can be read only once.
        except FileNotFoundError:
            if "://" in name:
                raise InputError("bagwise reads local files. Download this one first.") from None
            hint = did_you_mean(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
            hint = hint if hint.startswith("Did") else "Check the path."
            raise InputError(f"There is no file {name}. {hint}") from None
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.is_dir()

    @cached_property
    def zipped(self) -> bool:
        with self._raw() as raw:
            return raw.read(2) == b"\x1f\x8b"

    @cached_property
    def head(self) -> bytes:
        return self.read(HEAD_BYTES)

    @cached_property
    def head_text(self) -> str:
        return Source(self.name, data=self.head).text()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self._raw() as raw:
            try:
                yield gzip.GzipFile(fileobj=raw) if self.zipped else raw  # type: ignore[misc]
            except EOFError as error:
                raise truncated(self.name, "its gzip stream ends early") from error
            except (gzip.BadGzipFile, zlib.error) as error:
                raise damaged(self.name, "gzip", error) from error

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            if size >= 0 or not self.zipped:
                return stream.read(size)
            whole = io.BytesIO()
            while whole.write(stream.read(2**24)):
                if whole.tell() > MOST_UNZIPPED_BYTES:
                    raise InputError(
                        f"{self.name} unzips to more than the limit of "
                        f"{MOST_UNZIPPED_BYTES >> 30} GiB. Unzip it first."
                    )
            return whole.getvalue()

    def text(self, size: int = -1) -> str:
        """Return the text, with no byte-order mark and with "\\n" for every line end.

        With `size`, return only the whole lines within the first `size` bytes.
        """
        from bs4.dammit import UnicodeDammit

        data = self.head if size == HEAD_BYTES else self.read(size)
        if len(data) == size and (end := max(data.rfind(b"\n"), data.rfind(b"\r"))) > 0:
            # In UTF-16 and UTF-32 a line end takes several bytes.
            data = data[: end - end % 4 if b"\0" in data else end]
        text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
        text = text.lstrip("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def utf8(self) -> bytes:
        """Return `text()` as UTF-8, for parsers that take bytes. Plain ASCII is not copied."""
        data = self.read()
        return data if data.isascii() and b"\r" not in data else self.text().encode()

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the trimmed text of each line that is not blank."""
        numbered = enumerate(map(str.strip, self.text().split("\n")), 1)
        return ((number, line) for number, line in numbered if line)

    def beside(self, name: str) -> Self | None:
        """Open the file that `path_beside` finds, if any."""
        return None if (path := self.path_beside(name)) is None else self.of(path)

    def path_beside(self, name: str) -> Path | None:
        """Find a file beside this one or in this folder, by name or by another suffix."""
        if self.path is None:
            return None
        folder = self.path if self.is_folder else self.path.parent
        stem = Path(self.path.name.removesuffix(".gz")).stem if name.startswith(".") else ""
        paths = (folder / (stem + form) for form in (name, f"{name}.gz", name.upper()))
        return next((path for path in paths if path.is_file()), None)

    def _raw(self) -> BinaryIO:
        try:
            return io.BytesIO(self.data) if self.path is None else self.path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error


def truncated(name: str, sign: str) -> InputError:
    return InputError(f"{name} is truncated: {sign}. Copy or export it again.")


def damaged(name: str, kind: str, cause: object) -> InputError:
    cause = str(cause).strip().rstrip(".")[:200]
    return InputError(f"{name} is not a valid {kind} file: {cause}. Copy or export it again.")
