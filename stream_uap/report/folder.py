"""A report's files on disk. The page holds a copy of each, so it tells which files beside it are its own."""

import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from stream_uap.core.errors import InputError
from stream_uap.core.files import written_whole

SIGNATURE = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # in the head of every page


class ReportFolder:
    """`out` is a folder, or a page's name with .html, whose files go in a folder beside it."""

    def __init__(self, out: Path) -> None:
        alone = out.suffix == ".html"
        self.page = out if alone else out / "index.html"
        self.folder = out.with_name(f"{out.stem}-files") if alone else out

    def check(self, *, overwrite: bool) -> None:
        if self.page.exists() and not self._text():
            raise InputError(f"{self.page} exists and is not a report; move it, or choose another --out")
        if not overwrite and (self.page.exists() or (self.folder.is_dir() and any(self.folder.iterdir()))):
            taken = self.page if self.page.exists() else self.folder
            raise InputError(f"{taken} exists; choose another --out, or add --overwrite")

    def replace(self, page: str, files: Mapping[str, bytes]) -> None:
        """The page goes first, so that a kill leaves no file that it does not list."""
        listed = _listed(self._text())
        for name, content in files.items():
            path = self.folder / name
            if name not in listed and path.exists() and not (path.is_file() and path.read_bytes() == content):
                raise InputError(f"{path} is not part of the report; move it, or choose another --out")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot make the folder {self.folder}: {error.strerror}; choose another --out"
            ) from error
        self.clear()
        beside = {self.folder / name: content for name, content in files.items()}
        for path, content in ({self.page: page.encode()} | beside).items():
            with written_whole(path, overwrite=True) as file:
                file.write(content)

    def clear(self) -> None:
        """Remove the page, and those of its files that nobody has edited."""
        if not (text := self._text()):
            return
        copies = set(re.findall(r';base64,([^"]*)"', text))
        for path in (self.folder / name for name in _listed(text)):
            if path.is_file() and b64encode(path.read_bytes()).decode() in copies:
                path.unlink()
        self.page.unlink()

    def _text(self) -> str:
        """Empty, unless the page is a report's."""
        text = self.page.read_text("utf-8", "replace") if self.page.is_file() else ""
        return text if SIGNATURE in text[:1000] and "<title>" in text and "download=" in text else ""


def _listed(page: str) -> set[str]:
    names = set(re.findall(r'<a download="(\w[\w.-]*)"', page))
    return names | {name.removesuffix("pdf") + "png" for name in names if name.endswith(".pdf")}
