"""Packs what a host needs to run a module: the module's own file, and whole module_utils folders."""

import hashlib
import io
import os
import re
import zipfile
from typing import Any

from . import modules, protocol, search

COLLECTION_IMPORT = re.compile(rb"\bansible_collections\.(\w+\.\w+)\.plugins\b")


def packed(files: dict[str, bytes], folder: str = "") -> dict[str, Any]:
    """Describes the files, and attaches them as a zip file."""
    digest, archive = hashlib.sha256(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as out:
        for name, content in sorted(files.items()):
            digest.update(f"{name} {len(content)}\n".encode() + content)
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100700 << 16
            out.writestr(entry, content, zipfile.ZIP_DEFLATED)
    protocol.attach(archive.getvalue())
    return {"hash": digest.hexdigest()[:32], "folder": folder, "needs": mentioned_collections(files)}


def mentioned_collections(files: dict[str, bytes]) -> list[str]:
    return sorted({name.decode() for content in files.values() for name in COLLECTION_IMPORT.findall(content)})


def add_packages(files: dict[str, bytes]) -> None:
    """Makes each folder a package, so that none on the host can take its place."""
    from ansible import release

    for name in list(files):
        while name := os.path.dirname(name):
            files.setdefault(name + "/__init__.py", b"")
    if "ansible/__init__.py" in files:
        files["ansible/__init__.py"] = f"__version__ = {release.__version__!r}\n__author__ = {release.__author__!r}\n".encode()


def module(name: str) -> dict[str, Any]:
    context, _ = modules.locate(name)
    source, style = modules.read(context)
    if style != "python":
        return {**packed({"module": source}), "entry": "module", "needs": []}
    entry = modules.import_name(context)
    files = {entry.replace(".", "/") + ".py": source, "ansible/__init__.py": b""}
    add_packages(files)
    tree = packed(files)
    tree["needs"] += redirected_collections(source)
    if entry.startswith("ansible_collections."):
        tree["needs"].append(context.plugin_resolved_collection)
    return {**tree, "entry": entry}


def redirected_collections(source: bytes) -> list[str]:
    """An old module may import a part of core's module_utils that has since moved to a collection."""
    routes = redirects("ansible.builtin")
    used = (name.decode() for name in re.findall(rb"\bansible\.module_utils\.([\w.]+)", source))
    return [routes[name].split(".plugins.")[0].removeprefix("ansible_collections.") for name in used if name in routes]


def redirects(collection: str) -> dict[str, str]:
    """Maps the old names in a collection's module_utils to the full names that took their place."""
    from ansible.utils.collection_loader._collection_finder import _get_collection_metadata

    routes = (_get_collection_metadata(collection).get("plugin_routing") or {}).get("module_utils") or {}
    targets = {name: route["redirect"] for name, route in routes.items() if route.get("redirect")}
    for name, target in targets.items():
        if not target.startswith("ansible_collections."):
            targets[name] = re.sub(r"^(\w+\.\w+)", r"ansible_collections.\1.plugins.module_utils", target)
    return targets


def read_folder(files: dict[str, bytes], source: str, folder: str) -> None:
    protocol.depends_on(source)
    for parent, folders, names in os.walk(source, followlinks=True):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        paths = [os.path.join(parent, name) for name in names if name.endswith(".py")]
        protocol.depends_on(parent, *paths)
        for path in filter(os.path.isfile, paths):
            with open(path, "rb") as file:
                files[os.path.join(folder, os.path.relpath(path, source))] = file.read()


def add_redirects(files: dict[str, bytes], collection: str, folder: str) -> None:
    """Gives each old name in the collection's routing a file that stands for the new one."""
    targets = {name.replace(".", "/"): target for name, target in redirects(collection).items()}
    for path, target in targets.items():
        if f"{folder}/{path}.py" in files or f"{folder}/{path}/__init__.py" in files:
            continue
        source = f"import importlib, sys\nsys.modules[__name__] = importlib.import_module({target!r})\n"
        is_package = any(other.startswith(path + "/") for other in targets)
        files[f"{folder}/{path}/__init__.py" if is_package else f"{folder}/{path}.py"] = source.encode()


def core() -> dict[str, Any]:
    """The module_utils folders of the plan and its roles are laid over core's."""
    from ansible.plugins.loader import module_utils_loader

    search.depends_on_search(module_utils_loader, [])
    folder, own = "ansible/module_utils", os.path.join(search.core_folder(), "module_utils")
    files: dict[str, bytes] = {}
    for source in reversed(module_utils_loader._get_paths(subdirs=False)):
        if source != own:
            read_folder(files, source, folder)
    needs = mentioned_collections(files)
    overlay, files = files, {}
    read_folder(files, own, folder)
    files.update(overlay)
    add_redirects(files, "ansible.builtin", folder)
    add_packages(files)
    return {**packed(files, folder), "needs": needs}


def collection(name: str) -> dict[str, Any]:
    """Gives no hash if the collection is not installed. A module may well do without it."""
    search.depends_on_installation()
    search.depends_on_collection(name)
    root = search.collection_root(name)
    if not root or name in ("ansible.builtin", "ansible.legacy"):
        return {}
    folder = os.path.join("ansible_collections", *name.split("."), "plugins", "module_utils")
    files = {folder + "/__init__.py": b""}
    read_folder(files, os.path.join(root, "plugins", "module_utils"), folder)
    add_redirects(files, name, folder)
    add_packages(files)
    return packed(files, folder)
