"""Write one confidential file whole or not at all, and never over a file that is not ours."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from forwhom.errors import ForwhomError


def write_whole(path: Path, content: bytes, *, replaces: Callable[[Path], bool]) -> None:
    """`replaces` says whether a file that is already there is an earlier one of this kind."""
    try:
        if path.exists() and not (path.is_file() and replaces(path)):
            raise ForwhomError(
                f"{path} exists, and forwhom did not write it as it is. Choose another name."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".forwhom-") as folder:
            staged = Path(folder, "new")
            staged.touch(0o600)
            staged.write_bytes(content)
            staged.replace(path)
    except OSError as error:
        raise ForwhomError(f"Cannot write {path}: {error.strerror}.") from error
