"""Runs one of Ansible's modules in a fork of a process that has imported the user's module_utils.basic.

It keeps to Python 3.6. No more of Ansible is imported ahead: a file that finds a library missing would remember that.
"""

import atexit
import contextlib
import gc
import importlib.machinery
import importlib.util
import io
import json
import os
import random
import re
import select
import signal
import socket
import sys
import threading
import time
import traceback
from typing import Any, Dict, Iterator, List, Set

from forkserver import receive

# These parts of the standard library note nothing at import that a task could change, such as the environment or the process.
SHARABLE = re.compile(
    r"(base64|calendar|configparser|csv|decimal|difflib|email|encodings|glob|gzip|hmac|http|ipaddress|netrc|pickle|queue"
    r"|ssl|tarfile|urllib|xml|xmlrpc|zipfile)(\.\w+)*"
)
MAX_FD = 256  # An older Python closes each number below it in turn.
MAX_WISH = 2048  # The longest datagram on macOS.

# Through these, children name the sharable modules that they had to import.
wishes, wisher = socket.socketpair(type=socket.SOCK_DGRAM)
wished: Set[str] = set()


def prepare(settings: Dict[str, str]) -> None:
    sys.path.insert(0, settings["core"])
    from ansible.module_utils import basic

    if hasattr(basic, "_ANSIBLE_PROFILE"):
        from ansible.module_utils.common import json as profiles

        # Each call would otherwise import its decoder and encoder, which is a quarter of its time.
        basic._ANSIBLE_PROFILE = "legacy"
        json.loads("{}", cls=profiles.get_module_decoder("legacy", profiles.Direction.CONTROLLER_TO_MODULE))
        json.dumps({}, cls=profiles.get_module_encoder("legacy", profiles.Direction.MODULE_TO_CONTROLLER))
    rehearse()  # What that loads or works out once, no child has to.


def before_fork() -> None:
    """Imports the standard modules that two children have needed. For a single one, that would only be a delay."""
    while select.select([wishes], [], [], 0)[0]:
        for name in wishes.recv(MAX_WISH).decode().split():
            if name in wished:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
            wished.add(name)


def rehearse() -> None:
    """Goes through the steps of a made-up module, so that a fork has copied their pages before a call is waiting for it."""
    from ansible.module_utils import basic

    basic._ANSIBLE_ARGS = b'{"ANSIBLE_MODULE_ARGS": {"dest": "/", "names": "a", "unsafe_writes": "no", "_ansible_no_log": true}}'
    with contextlib.suppress(Exception, SystemExit), contextlib.redirect_stdout(io.StringIO()):
        module = basic.AnsibleModule.__new__(basic.AnsibleModule)
        module._set_cwd = lambda: None  # It may make a temporary folder.
        module.__init__({"path": {"type": "path", "aliases": ["dest"]}, "names": {"type": "list"}}, add_file_common_args=True)
        module.load_file_common_arguments(module.params)
        re.compile(rf"^\s*([#;]?)(a|{os.getpid()})+$")
        module.exit_json()


def serve(fds: List[int]) -> int:
    """Gets ready and waits for a call, which comes as two files for its output, a line of JSON and the arguments."""
    pid, talk, known = os.getpid(), socket.socket(socket.AF_UNIX, fileno=fds[0]), len(sys.modules)
    wishes.close()
    talk_was, wisher_was = os.fstat(talk.fileno()), os.fstat(wisher.fileno())
    if sys.version_info < (3, 7):
        random.seed()  # Later versions do this at a fork.
    rehearse()
    report_secrets(talk)
    outputs = receive(talk)
    if not outputs:
        return 0
    for standard, fd in enumerate(outputs, 1):
        os.dup2(fd, standard)
        os.close(fd)
    line, _, arguments = b"".join(iter(lambda: talk.recv(1 << 16), b"")).partition(b"\n")
    call = json.loads(line.decode())
    set_environment(call["env"])
    # The module then removes its temporary folder when it is stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = run_to_exit(call["root"], call["name"], arguments)
    # A daemon that the module has forked ends here too.
    if os.getpid() == pid and is_still(talk, talk_was) and is_still(wisher, wisher_was):
        with contextlib.suppress(OSError):
            wisher.send(" ".join(filter(SHARABLE.fullmatch, list(sys.modules)[known:])).encode(), socket.MSG_DONTWAIT)
        with contextlib.suppress(OSError):
            # The next call may begin at once, and must find no file open or locked.
            os.closerange(0, talk.fileno())
            os.closerange(talk.fileno() + 1, MAX_FD)
            talk.sendall(b"%d\n" % (status & 0xFF))
    return status


def is_still(channel: socket.socket, was: os.stat_result) -> bool:
    """A module may close all descriptors, and get their numbers for sockets of its own."""
    try:
        return os.path.samestat(os.fstat(channel.fileno()), was)
    except OSError:
        return False


def set_environment(env: Dict[str, str]) -> None:
    for name in os.environ.keys() - env.keys():
        del os.environ[name]
    os.environ.update(env)
    time.tzset()


def run_to_exit(root: str, name: str, arguments: bytes) -> int:
    """Runs a module, and does what Python would do as it exits."""
    try:
        try:
            run(root, name, arguments)
        except Exception as error:
            # Some modules give their result from a hook of their own.
            sys.excepthook(type(error), error, error.__traceback__)
            sys.exit(1)
        status = 0
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        if not isinstance(end.code, (int, type(None))):
            print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
        status = 1
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            getattr(threading, "_shutdown")()  # As at an ordinary exit, this waits for all of them.
            break
    atexit._run_exitfuncs()
    gc.collect()  # This removes a temporary file that a global of the module holds.
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    return status


def run(root: str, name: str, arguments: bytes) -> None:
    import ansible
    from ansible.module_utils import basic

    sys.path.insert(0, root)
    ansible.__path__.append(os.path.join(root, "ansible"))
    basic._ANSIBLE_ARGS = b'{"ANSIBLE_MODULE_ARGS": ' + arguments + b"}"
    add_packages(root, name)
    # runpy would search for the file, which takes as long as many modules do.
    loader = importlib.machinery.SourceFileLoader(name, os.path.join(root, *name.split(".")) + ".py")
    spec = importlib.machinery.ModuleSpec(name, loader, origin=loader.path)
    main = importlib.util.module_from_spec(spec)
    # With the last two, a module can start itself again under another Python.
    vars(main).update(__name__="__main__", __file__=loader.path, _module_fqn=name, _modlib_path=root)
    sys.argv[0], own, sys.modules["__main__"] = loader.path, sys.modules["__main__"], main
    try:
        exec(loader.get_code(name) or "", vars(main))
    finally:
        sys.modules["__main__"] = own


def add_packages(root: str, name: str) -> None:
    """The packages above a module are empty, so making them is quicker than importing them."""
    words = name.split(".")
    for length in range(1, len(words)):
        package = ".".join(words[:length])
        if package not in sys.modules:
            spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [os.path.join(root, *words[:length])]
            sys.modules[package] = importlib.util.module_from_spec(spec)
            if length > 1:
                setattr(sys.modules[package.rpartition(".")[0]], words[length - 1], sys.modules[package])


def report_secrets(to: socket.socket) -> None:
    """Tells tasker what the module takes for secret as soon as it knows, since it may crash afterwards."""
    from ansible.module_utils.basic import AnsibleModule

    original = AnsibleModule.__init__
    told = set()

    def tell(module: Any) -> None:
        known = set(getattr(module, "no_log_values", ()))
        for value in known - set(public_values(getattr(module, "argument_spec", {}))):
            if isinstance(value, str) and value not in told:
                told.add(value)
                to.sendall(json.dumps(value).encode() + b"\n")

    def initialize(module: Any, *args: Any, **kwargs: Any) -> None:
        try:
            original(module, *args, **kwargs)
        finally:
            tell(module)
            atexit.register(tell, module)

    AnsibleModule.__init__ = initialize


def public_values(spec: Dict[str, Any]) -> Iterator[str]:
    """Modules mark parameters such as update_password as secret, but "always" is no secret."""
    for option in spec.values():
        if option.get("no_log"):
            yield from map(str, option.get("choices") or ())
        yield from public_values(option.get("options") or {})
