"""Files from the Hugging Face Hub."""

from collections.abc import Callable
from pathlib import Path

from ._components import native_hub
from ._io import PathLike

__all__ = ["download"]


def download(
    repo_id: str,
    filename: str,
    *,
    revision: str = "main",
    cache_dir: PathLike | None = None,
    endpoint: str | None = None,
    token: str | None = None,
    local_files_only: bool = False,
    progress: bool = True,
    on_progress: Callable[[int, int], object] | None = None,
) -> Path:
    """Fetches a file of a model repository into the cache that Hugging Face's libraries share, and returns its path.

    What is left out comes from Hugging Face's environment variables; an empty `token` sends none. `on_progress` is
    told the bytes so far, and the total or -1. If the Hub cannot be reached, a cached copy serves.
    """

    def report(done: int, total: int) -> None:  # Always given, since Ctrl-C is noticed only while Python runs.
        if on_progress is not None:
            on_progress(done, total)

    return Path(
        native_hub.download(
            repo_id, filename, revision, cache_dir or "", endpoint or "", token, local_files_only, progress, report
        )
    )
