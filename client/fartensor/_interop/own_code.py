"""Tells a program's own modules from those that were installed."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from fartensor._link.sites import is_installed

_MAIN = ("__main__", "__mp_main__")
_PROJECT = {"fartensor", *[f"fartensor_{x}" for x in ("backends", "formats", "protos", "server")]}


class OwnCode:
    """That of the program in one folder."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder).resolve()
        self._files: dict[str, bool] = {}

    def includes(self, namespace: Mapping[str, Any]) -> bool:
        """Whether these are the globals of its script, of its cells or of one of its modules."""
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        if name in _MAIN:
            return True
        if not isinstance(file, str) or name.partition(".")[0] in _PROJECT or is_installed(file):
            return False
        if file not in self._files:
            self._files[file] = not any(map(Path(file).resolve().is_relative_to, self._elsewhere))
        return self._files[file]

    @cached_property
    def _elsewhere(self) -> list[Path]:
        """An editable project that holds the program is not a library of it."""
        places = {place.resolve() for place in _installed_outside_site_packages()}
        return [place for place in places if not self._folder.is_relative_to(place)]


def _installed_outside_site_packages() -> Iterator[Path]:
    """The folders of editable projects, and the packages that `pip install --target` has put."""
    for distribution in distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        root = str(distribution.locate_file(""))
        if origin.get("dir_info", {}).get("editable"):
            yield Path(url2pathname(urlsplit(origin["url"]).path))
        elif not is_installed(root) and distribution.read_text("RECORD"):
            for name in {file.parts[0] for file in distribution.files or ()} - {".."}:
                yield Path(root, name)
