"""A run's source, as `_snapshot` took it or as a worker has unpacked it."""

from __future__ import annotations

import os
from typing import Any


class Code:
    """The manifest has:

    base      the submitter's folder that the relative paths below start from
    path      the submitter's sys.path; relative where it travels, and absolute where not
    cwd       the submitter's working folder
    main      the name of the submitter's __main__, and `script` the file of one that has none
    data      a digest of the files that are not Python source
    """

    def __init__(
        self,
        digest: str,
        manifest: dict[str, Any],
        folder: str = "",
        sources: dict[str, bytes] | None = None,
    ) -> None:
        self.digest, self.manifest, self.folder = digest, manifest, folder
        self._sources = sources
        self.versions: dict[frozenset[str], bytes] = {}  # of cached tasks

    def read(self, relative: str) -> bytes | None:
        if self._sources is not None:
            return self._sources.get(relative)
        try:
            with open(os.path.join(self.folder, relative), "rb") as file:
                return file.read()
        except OSError:
            return None
