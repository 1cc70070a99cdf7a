"""Reading a project's published tables from a notebook or a script, through the `puppi` command."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ._channel import read_frame
from ._table import Page, PuppiError, Table, quoted


class Project:
    """Each read gets what is latest at that moment, and checks its checksums."""

    def __init__(self, folder: str | os.PathLike[str], env: str | None) -> None:
        self._folder, self._env = os.path.abspath(folder), env
        if not os.path.isdir(self._folder):
            raise PuppiError(f"there is no folder {self._folder}")

    def table(self, key: str) -> Table:
        """An asset's latest. `"key@held"` is its held write, and `"key@rejected"` the rows that it has set aside."""
        return Table(quoted(key), lambda as_arrow: self._pages(f"select * from {quoted(key)}", as_arrow))

    def query(self, sql: str) -> Table:
        """Read-only SQL over the project's tables, which runs when it is read."""
        return Table(f"({sql}\n)", lambda as_arrow: self._pages(sql, as_arrow))

    def _pages(self, sql: str, as_arrow: bool) -> Iterator[Page]:
        import subprocess
        import tempfile
        import warnings

        command = [_binary(), "query", "-", "--format", "python-arrow" if as_arrow else "python-rows"]
        command += [f"--env={self._env}"] if self._env else []
        with tempfile.TemporaryFile() as query, tempfile.TemporaryFile() as said:
            query.write(sql.encode())
            query.seek(0)
            with subprocess.Popen(
                command, cwd=self._folder, stdin=query, stdout=subprocess.PIPE, stderr=said
            ) as process:
                try:
                    while process.stdout and (frame := read_frame(process.stdout)):
                        yield Page(frame[0]["cells"], frame[1])
                except BaseException:
                    process.kill()
                    raise
            said.seek(0)
            message = said.read().decode(errors="replace").strip()
        if process.returncode:
            raise PuppiError(message.removeprefix("error: ") or f"puppi ended with code {process.returncode}")
        if message:
            warnings.warn(message.removeprefix("warning: "), stacklevel=2)


def open(folder: str | os.PathLike[str] = ".", *, env: str | None = None) -> Project:
    """The project in a folder or above it. The environment is `env`, or else `PUPPI_ENV`, or else `prod`."""
    return Project(folder, env)


def _binary() -> str:
    import shutil
    import sysconfig

    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))]
    found = shutil.which("puppi", path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))
    if not found:
        raise PuppiError("the puppi command was not found; install puppi's wheel, or put the command on the path")
    return found
