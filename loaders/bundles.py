"""Read a policy bundle from a folder, a file or a mapping."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from narrowgate.graph.base.errors import Fault, InvalidInput, quoted
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.links import link_faults
from narrowgate.loaders.documents import Document, Source, read_document

_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class ReadBundle:
    """Stands for its source, which is then not read again for each tenant."""

    source: Source
    bundle: Bundle


def read_bundle(source: Source | ReadBundle, *, check_links: bool = True) -> Bundle:
    """Raises InvalidInput with the file, line and key of each fault.

    `check_links=False` is for reports on a bundle that activation would refuse.
    """
    if isinstance(source, ReadBundle):
        return source.bundle
    files = _Files(source)
    faults = files.faults + (files.missing if check_links else [])
    if not files.data and not faults:
        raise InvalidInput(
            [Fault("holds no policy; a bundle is a YAML file or a folder of them", file=files.place)]
        )
    try:
        bundle = _build(files.data, files.name)
    except InvalidInput as error:
        raise files.error([*faults, *error.faults]) from None
    if check_links and not files.faults:
        # With no header there is no release for a contract to disagree with.
        unstated = () if "bundle" in files.data else ("bundle_version", "release_identity")
        faults += [fault for fault in link_faults(bundle) if fault.path[-1] not in unstated]
    if faults:
        raise files.error(faults)
    return bundle


def locate_faults(source: Source | ReadBundle, faults: Iterable[Fault]) -> InvalidInput:
    """Give faults that were found in a bundle after it was read their files and lines."""
    return _Files(source.source if isinstance(source, ReadBundle) else source).error(faults)


def _build(data: dict[str, Any], name: str) -> Bundle:
    if "bundle" in data:
        return Bundle.from_dict(data)
    # With no header, the file's name is the id and the content gives the version.
    draft = Bundle.from_dict({**data, "bundle": {"bundle_id": name, "version": "0"}})
    version = draft.digest.removeprefix("sha256:")[:12]
    return Bundle.from_dict({**data, "bundle": {"bundle_id": name, "version": version}})


class _Files:
    """The root keys of a bundle's files, each with the document that it came from."""

    def __init__(self, source: Source) -> None:
        self.data: dict[str, Any] = {}
        self.faults: list[Fault] = []
        self.missing: list[Fault] = []
        self.name = "bundle"
        self.place: str | None = None
        self._homes: dict[str, Document] = {}
        self._seen: set[Path] = set()
        if not isinstance(source, str | PathLike):
            self._take(read_document(source))
            return
        path = Path(source)
        self.place = str(source)
        try:
            is_folder = bool(self.place) and path.is_dir()
            self.name = path.resolve().name if is_folder else path.stem
            for file in sorted(filter(_is_policy_file, path.iterdir())) if is_folder else [path]:
                self._read(file)
            self._read_listed(path if is_folder else path.parent)
        except (OSError, ValueError) as error:
            problem = f"cannot be read: {getattr(error, 'strerror', error)}"
            raise InvalidInput([Fault(problem, file=self.place)]) from None

    def error(self, faults: Iterable[Fault]) -> InvalidInput:
        placed: list[Fault] = []
        for fault in faults:
            home = self._homes.get(str(fault.path[0])) if fault.path else None
            placed += home.error([fault]).faults if home else [replace(fault, file=fault.file or self.place)]
        return InvalidInput(sorted(placed, key=lambda fault: (fault.file or "", fault.line or 0)))

    def _read(self, file: Path) -> None:
        if file.resolve() in self._seen:
            return
        self._seen.add(file.resolve())
        try:
            document = read_document(file)
        except InvalidInput as error:
            self.faults += error.faults
            return
        if document.data is None:
            # It may have been cut short, and what it held would be lifted.
            self.faults += document.error(
                [Fault("is empty, and holds no policy; fill it in or remove it")]
            ).faults
        else:
            self._take(document)

    def _take(self, document: Document) -> None:
        if not isinstance(document.data, dict):
            message = f"Config at {document.file} must be a mapping at the top level"
            self.faults += document.error([Fault(message)]).faults
            return
        for key, value in document.data.items():
            if key in self.data:
                message = f"already given in {self._homes[str(key)].file}; keep each section in one file"
                self.faults += document.error([Fault(message, (key,))]).faults
            else:
                self.data[key], self._homes[str(key)] = value, document

    def _read_listed(self, folder: Path) -> None:
        header = self.data.get("bundle")
        listed = header.get("artifacts") if isinstance(header, dict) else None
        for index, name in enumerate(listed if isinstance(listed, list) else ()):
            if not isinstance(name, str) or not _is_policy_file(relative := Path(name.strip())):
                continue
            path = ("bundle", "artifacts", index)
            if relative.is_absolute() or ".." in relative.parts:
                self.faults.append(Fault(f"{quoted(name)} is outside the bundle's folder", path))
            elif (folder / relative).is_file():
                self._read(folder / relative)
            else:
                self.missing.append(Fault(f"the listed file {quoted(name)} is missing", path))


def _is_policy_file(file: Path) -> bool:
    """Any YAML file. JSON beside it is usually data, so it counts only when named after a root key."""
    if file.suffix.lower() == ".json":
        return file.stem.replace("-", "_") in Bundle.model_fields
    return file.suffix.lower() in _YAML and not file.name.startswith(".")
