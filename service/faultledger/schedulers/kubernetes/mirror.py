"""A slim copy of one kind of Kubernetes object, listed once and then kept current by a watch."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, Protocol, TypeVar

import msgspec
from msgspec import Raw, Struct

from faultledger.backoff import Backoff
from faultledger.consumers.retrying import WarnOnce
from faultledger.errors import redact
from faultledger.kubernetes_api import KubernetesApi, KubernetesError

WATCH_SECONDS = 20
_LONGEST_RETRY = 10.0
_REFUSED_PAUSE = 60.0


class Mirrored(Protocol):
    @property
    def key(self) -> Hashable: ...

    @property
    def version(self) -> str: ...


T = TypeVar("T", bound=Mirrored)
K = TypeVar("K", bound=Hashable)


class _Version(Struct, rename="camel"):
    resource_version: str


class _Versioned(Struct):
    metadata: _Version


class Mirror(Generic[T]):
    """Safe to share between threads. `read` makes a record of an object, and `groups` names what to find it by."""

    def __init__(
        self,
        api: KubernetesApi,
        path: str,
        read: Callable[[Raw], T],
        warn: Callable[[str], None],
        groups: Callable[[T], Iterable[Hashable]] = lambda _: (),
    ) -> None:
        self.path = path
        self.is_current = False  # the watch is running, so it lags by moments at most
        self.is_failing = False  # its last list or watch has failed
        self.listeners: list[Callable[[T | None, T | None], None]] = []  # each is given the old record and the new
        self._api, self._read, self._groups_of = api, read, groups
        self._trouble, self._unreadable = WarnOnce(warn), WarnOnce(warn)
        self._records: dict[Hashable, T] = {}
        self._groups: dict[Hashable, dict[Hashable, T]] = {}
        self._lock = threading.RLock()
        self._has_tried = threading.Event()
        self._is_stopped = False

    def get(self, key: Hashable) -> T | None:
        return self._records.get(key)

    def all(self) -> list[T]:
        with self._lock:
            return list(self._records.values())

    def group(self, name: Hashable) -> list[T]:
        with self._lock:
            return list(self._groups.get(name, {}).values())

    def update(self, data: Raw) -> None:
        """With the answer to a request, which the watch will bring only later."""
        with self._lock:
            if (record := self._decode(data)) and record.key in self._records:
                self._put(record)

    def load(self) -> str:
        """Lists it, and gives the version to watch from. A kind that is not installed is empty, and has none."""
        seen, version = set(), ""
        try:
            for page in self._api.pages(self.path, Raw):
                version = page.metadata.version
                for record in filter(None, map(self._decode, page.items or ())):
                    seen.add(record.key)
                    self._replace(record.key, record)
        except KubernetesError as error:
            if error.status != 404:
                self.is_failing = True
                raise
        for record in self.all():
            if record.key not in seen:
                self._replace(record.key, None)
        self.is_failing = False
        return version

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def wait(self) -> None:
        """Until its first list has come or failed."""
        self._has_tried.wait()

    def stop(self) -> None:
        self._is_stopped = True

    def _run(self) -> None:
        retry = Backoff(0.5, _LONGEST_RETRY)
        while not self._is_stopped:
            try:
                self._follow(self.load(), retry)
                pause = _LONGEST_RETRY  # it may yet be installed
            except Exception as error:
                # After any break it is listed again: the version may have expired, or etcd have been restored.
                self.is_current, self.is_failing = False, True
                status = error.status if isinstance(error, KubernetesError) else 500
                if status not in (None, 401, 410):  # of the first two, the applier warns
                    self._trouble.update(f"cannot watch {self.path}: {redact(str(error))}; trying again")
                pause = _REFUSED_PAUSE if status == 403 else retry.pause()
            finally:
                self._has_tried.set()
            time.sleep(pause)

    def _follow(self, version: str, retry: Backoff) -> None:
        if not version:
            self.is_current = True
        while version and not self._is_stopped:
            started = time.monotonic()
            with self._api.watch(self.path, version, WATCH_SECONDS) as events:
                self.is_current = True
                self._has_tried.set()
                for event in events:
                    version = msgspec.json.decode(event.object, type=_Versioned).metadata.resource_version
                    if event.type != "BOOKMARK" and (record := self._decode(event.object)):
                        if event.type == "DELETED":
                            self._replace(record.key, None)
                        else:
                            self._put(record)
            if time.monotonic() - started > WATCH_SECONDS / 2:
                retry.reset()
            else:  # as a server does that is shutting down, or finds this client too slow
                time.sleep(0.2)

    def _decode(self, data: Raw) -> T | None:
        try:
            return self._read(data)
        except Exception as error:  # one user's odd job must not hide everyone else's
            self._unreadable.update(f"an object in {self.path} cannot be read, and is passed over: {error}")
            return None

    def _put(self, record: T) -> None:
        with self._lock:
            old = self._records.get(record.key)
            # Versions are whole numbers, which their length and then their text put in order.
            if old is None or (len(record.version), record.version) > (len(old.version), old.version):
                self._replace(record.key, record)

    def _replace(self, key: Hashable, new: T | None) -> None:
        with self._lock:
            old = self._records.get(key)
            for name in self._groups_of(old) if old else ():
                del self._groups[name][key]
                if not self._groups[name]:
                    del self._groups[name]
            if new is None:
                self._records.pop(key, None)
            else:
                self._records[key] = new
                for name in self._groups_of(new):
                    self._groups.setdefault(name, {})[key] = new
            for listener in self.listeners if old or new else ():
                listener(old, new)


class ChangedKeys(Generic[K]):
    """What listeners have noted, until another thread takes it."""

    def __init__(self) -> None:
        self._keys: dict[K, None] = {}
        self._lock = threading.Lock()

    def add(self, key: K) -> None:
        with self._lock:
            self._keys[key] = None

    def take(self) -> list[K]:
        with self._lock:
            keys, self._keys = self._keys, {}
        return list(keys)
