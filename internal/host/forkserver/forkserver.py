"""Forks a child for each request of tasker's, and stops the children that it gives up.

This file also runs on hosts, so it keeps to Python 3.6.
"""

import array
import atexit
import gc
import importlib
import importlib.machinery
import json
import os
import selectors
import signal
import socket
import sys
import time
import traceback
from types import ModuleType
from typing import Callable, Dict, List, Optional

CONTROL_FD = 3
MAX_FILES = 8
KILL_DELAY = 2.0  # The seconds that a process group has between TERM and KILL.


class Sources:
    """Imports tasker's own modules, which came through a pipe and are on no disk."""

    def __init__(self, files: Dict[str, str]) -> None:
        self.files = files

    def find_spec(self, name: str, *_: object) -> Optional[importlib.machinery.ModuleSpec]:
        path = name.replace(".", "/")
        for origin, is_package in ((path + ".py", False), (path + "/__init__.py", True)):
            if origin in self.files:
                return importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        origin = str(module.__spec__ and module.__spec__.origin)
        exec(compile(self.files[origin], origin, "exec"), module.__dict__)


def receive(channel: socket.socket) -> List[int]:
    """Gives the files of the next request, or none once the other end has closed."""
    fds = array.array("i")
    message, extras, _, _ = channel.recvmsg(1, socket.CMSG_SPACE(MAX_FILES * fds.itemsize))
    if message:
        fds.frombytes(extras[0][2])
    return list(fds)


class Child:
    """A child, with the socket that is told its id and how it ended. Closing that socket's other end stops it."""

    def __init__(self, pid: int, status: socket.socket) -> None:
        self.pid = pid
        self.status = status
        self.code: Optional[int] = None
        self.kill_at: Optional[float] = None

    def say(self, number: Optional[int]) -> None:
        try:
            self.status.sendall(f"{number}\n".encode())
        except OSError:
            pass  # Nobody is waiting.

    def signal(self, number: int) -> bool:
        """Signals the child's group, and says whether anything was left of it."""
        try:
            os.killpg(self.pid, number)
        except OSError:
            if self.code is not None:
                return False
            os.kill(self.pid, number)  # It has yet to make its group.
        return True

    def stop(self) -> None:
        if self.kill_at is None:
            self.kill_at = time.monotonic() + KILL_DELAY
            self.signal(signal.SIGTERM)
            self.signal(signal.SIGCONT)

    def is_over(self) -> bool:
        if self.code is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if self.kill_at is None:
            return self.code is not None
        if time.monotonic() < self.kill_at:
            return not self.signal(0)
        self.signal(signal.SIGKILL)
        return self.code is not None


class Server:
    def __init__(self, control: socket.socket, entry: ModuleType) -> None:
        self.control = control
        self.serve: Callable[[List[int]], int] = entry.serve
        self.before_fork: Callable[[], None] = getattr(entry, "before_fork", lambda: None)
        self.children: List[Child] = []
        self.wakeup, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self.selector.register(self.wakeup, selectors.EVENT_READ)
        self.selector.register(control, selectors.EVENT_READ)
        self.wanted = True

    def run(self) -> None:
        while self.wanted or self.children:
            stopping = any(child.kill_at for child in self.children)
            for key, _ in self.selector.select(0.005 if stopping else None):
                if key.fileobj is self.wakeup:
                    self.wakeup.recv(4096)
                elif key.fileobj is self.control:
                    self.accept()
                else:
                    self.stop(key.data)
            for child in [child for child in self.children if child.is_over()]:
                self.report(child)

    def stop(self, child: Child) -> None:
        if child.kill_at is None:
            self.selector.unregister(child.status)
            child.stop()

    def report(self, child: Child) -> None:
        self.children.remove(child)
        if child.kill_at is None:
            self.selector.unregister(child.status)
        child.say(child.code)
        child.status.close()

    def accept(self) -> None:
        fds = receive(self.control)
        if not fds:
            self.wanted = False
            self.selector.unregister(self.control)
            for child in self.children:
                self.stop(child)
            return
        self.before_fork()
        if hasattr(gc, "freeze"):
            gc.freeze()  # A child's collector then copies none of the parent's pages.
        status = socket.socket(socket.AF_UNIX, fileno=fds[0])
        pid = os.fork()
        if pid == 0:
            self.become_child(status, fds[1:])
        for fd in fds[1:]:
            os.close(fd)
        child = Child(pid, status)
        self.children.append(child)
        child.say(pid)
        self.selector.register(child.status, selectors.EVENT_READ, child)

    def become_child(self, status: socket.socket, fds: List[int]) -> None:
        code = 1
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for own in [self.control, self.wakeup, self.waker, status] + [child.status for child in self.children]:
                own.close()
            for fd in fds:
                os.set_inheritable(fd, False)
            code = self.serve(fds)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(code)  # An ordinary exit takes longer than most modules do.


def library_folders() -> List[str]:
    """Python reads these as it starts, and leaves a site folder off its path if that is missing."""
    site = sys.modules.get("site")  # An old virtualenv's has neither function.
    return [*sys.path, *getattr(site, "getsitepackages", list)(), getattr(site, "getusersitepackages", str)() or ""]


def main(orders: str) -> None:
    given = json.loads(orders)
    os.set_inheritable(CONTROL_FD, False)
    sys.modules["forkserver"] = sys.modules[__name__]
    sys.meta_path.insert(0, Sources(given["files"]))
    folders = library_folders()
    gc.disable()  # Imports leave little to collect, and looking for it is a tenth of their time.
    entry = importlib.import_module(given["entry"])
    entry.prepare(given["settings"])
    if hasattr(gc, "freeze"):
        gc.freeze()
    gc.enable()
    sys.stdout.flush()
    control = socket.socket(socket.AF_UNIX, fileno=CONTROL_FD)
    server = Server(control, entry)
    control.sendall(json.dumps(folders).encode())
    server.run()
    atexit._run_exitfuncs()
    os._exit(0)
