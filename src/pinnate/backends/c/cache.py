"""Libraries, built in the background and kept on disk.

Loading a damaged library kills the process. So an entry is written under a name of its own and then
renamed, it starts with a checksum, and what is loaded is a private copy of the checked bytes. A
cache that cannot be read or written costs only time.
"""

import ctypes
import hashlib
import os
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..threads import thread_count
from .compiler import CompileError, Compiler

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("PINNATE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pinnate")


def _checksum(entry: Path, library: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + library).digest()


def _read(entry: Path) -> bytes | None:
    with suppress(OSError):
        content = entry.read_bytes()
        library = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] == _checksum(entry, library):
            return library
    return None


def _write(entry: Path, library: bytes) -> None:
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            draft = Path(folder, entry.name)
            draft.write_bytes(_checksum(entry, library) + library)
            draft.replace(entry)


def _open(entry: Path, library: bytes) -> ctypes.CDLL:
    for parent in (None, entry.parent):  # the temporary folder may be mounted "noexec"
        try:
            with tempfile.NamedTemporaryFile(prefix="pinnate-", suffix=".so", dir=parent) as copy:
                copy.write(library)
                copy.flush()
                return ctypes.CDLL(copy.name)
        except OSError as error:
            reason = error
    raise CompileError(f"a compiled library does not load: {reason}")


def _build(compiler: Compiler, source: str, entry: Path) -> ctypes.CDLL:
    library = compiler.build(source)
    _write(entry, library)
    return _open(entry, library)


class _Libraries:
    """This process's libraries. They are never unloaded, as threads may be running in them."""

    def __init__(self) -> None:
        self._futures: dict[Path, Future[ctypes.CDLL]] = {}
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has none of the threads that were building."""
        self._futures = {}
        self._lock = threading.Lock()
        self._builders: ThreadPoolExecutor | None = None

    def request(self, compiler: Compiler, source: str) -> Future[ctypes.CDLL]:
        """The library for `source`, which starts to build if it is neither loaded nor on disk."""
        key = hashlib.sha256((compiler.identity + source).encode()).hexdigest()[:32]
        entry = directory() / f"{key}.kernel"
        with self._lock:
            future = self._futures.get(entry)
            if future is None or (future.done() and future.exception()):
                if library := _read(entry):
                    future = Future()
                    future.set_result(_open(entry, library))
                else:
                    self._builders = self._builders or ThreadPoolExecutor(thread_count())
                    future = self._builders.submit(_build, compiler, source, entry)
                self._futures[entry] = future
        return future


request = _Libraries().request
