"""Read the members of a zip or tar archive in place. Nothing is written to disk."""

import lzma
import os
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from compression import zstd
from functools import partial
from typing import NamedTuple

from spamnb.mail.compression import BLOCK_BYTES, DecompressionError, ExpansionBudget, open_blocks
from spamnb.mail.folders import DirectoryListing, MailFolder, walk_mail_tree
from spamnb.mail.limits import MAX_ARCHIVE_DEPTH, MAX_ARCHIVE_MEMBERS

_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_UTF8_FLAG = 0x800
_OFFICE_MEMBERS = frozenset({"[Content_Types].xml", "mimetype"})
# RuntimeError includes NotImplementedError, for an unknown compression method.
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, RuntimeError, ValueError, EOFError, OSError, MemoryError),
    *(zlib.error, lzma.LZMAError, zstd.ZstdError),
)


class OfficeDocumentError(Exception):
    """A zip file is a document, such as a .docx or an .ods."""


class ArchiveMember(NamedTuple):
    """A member that may hold mail. `blocks` raises DecompressionError, and is read at once."""

    path: str
    folder: MailFolder
    blocks: Iterator[bytes]


def iterate_zip_members(path: str, budget: ExpansionBudget) -> Iterator[ArchiveMember]:
    """Yield the members in the order in which the extracted directory would be read."""
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        raise DecompressionError("its zip directory is corrupt or missing") from error
    with archive:
        members = {
            _normalize_path(_get_zip_name(info), info.is_dir()): info for info in archive.infolist()
        }
        if not _OFFICE_MEMBERS.isdisjoint(members):
            raise OfficeDocumentError
        for member_path, folder in _select_members(members).items():
            blocks = _read_zip_member(archive, members[member_path])
            yield ArchiveMember(member_path, folder, budget.limit_output(blocks))


def iterate_tar_members(
    blocks: Iterator[bytes], reread_blocks: Iterator[bytes]
) -> Iterator[ArchiveMember]:
    """Yield the members of the tar data in `blocks`, in their stored order.

    A tar file has no index, and whether a member is mail depends on the names beside it, so
    `reread_blocks` supplies the same data again for a first pass over the names.
    """
    member_paths = []
    try:
        for member_path, _ in _iterate_tar_entries(reread_blocks):
            member_paths.append(member_path)
            if len(member_paths) > MAX_ARCHIVE_MEMBERS:
                break
    except DecompressionError:
        pass  # The second pass raises it again, after the members that precede the fault.
    folders = _select_members(member_paths)
    for member_path, member_blocks in _iterate_tar_entries(blocks):
        if member_path in folders:
            yield ArchiveMember(member_path, folders[member_path], member_blocks)


def _get_zip_name(info: zipfile.ZipInfo) -> str:
    # Without the flag the name is in an unstated encoding, like a file name on disk.
    if info.flag_bits & _ZIP_UTF8_FLAG or info.filename != info.orig_filename:
        return info.filename
    return os.fsdecode(info.filename.encode("cp437"))


def _read_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise DecompressionError("it is encrypted; extract the archive first")
    try:
        with archive.open(info) as file:
            yield from iter(partial(file.read, BLOCK_BYTES), b"")
    except _ZIP_ERRORS as error:
        raise DecompressionError(f"its zip data is unreadable ({error})") from error


def _iterate_tar_entries(blocks: Iterator[bytes]) -> Iterator[tuple[str, Iterator[bytes]]]:
    try:
        with (
            open_blocks(blocks) as file,
            tarfile.open(fileobj=file, mode="r|", stream=True) as archive,  # type: ignore[call-overload]
        ):
            while info := archive.next():
                yield _normalize_path(info.name, info.isdir()), _read_tar_member(archive, info)
            # tarfile takes a corrupt or missing header for the end, where only padding may follow.
            remainder = archive.fileobj.read(BLOCK_BYTES)
            if not remainder or any(remainder):
                raise DecompressionError("its tar data is corrupt or ends early")
    except (tarfile.TarError, ValueError, RecursionError, MemoryError) as error:
        raise DecompressionError("its tar data is corrupt or ends early") from error


def _read_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    file = archive.extractfile(info) if info.isreg() and not info.issparse() else None
    if file is None:
        raise DecompressionError("it is a link or a special file; extract the archive first")
    try:
        with file:
            yield from iter(partial(file.read, BLOCK_BYTES), b"")
    except tarfile.TarError as error:
        raise DecompressionError("its tar data ends early") from error


def _normalize_path(name: str, is_directory: bool) -> str:
    """Return `name` as a relative path with "/" separators, and a final "/" for a directory."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return "/".join(parts) + "/" * is_directory


def _select_members(member_paths: Iterable[str]) -> dict[str, MailFolder]:
    """Apply the rules for a directory on disk to the members, and return each one's folder."""
    files: dict[str, set[str]] = defaultdict(set)
    directories: dict[str, set[str]] = defaultdict(set)
    for member_count, member_path in enumerate(member_paths, 1):
        if member_count > MAX_ARCHIVE_MEMBERS:
            raise DecompressionError(f"it has over {MAX_ARCHIVE_MEMBERS:,} members")
        if member_path.count("/") > MAX_ARCHIVE_DEPTH:
            raise DecompressionError(f"it has directories nested over {MAX_ARCHIVE_DEPTH} deep")
        directory, _, name = member_path.rpartition("/")
        if name:
            files[directory].add(name)
        while directory:
            directory, _, name = directory.rpartition("/")
            directories[directory].add(name)

    def list_directory(directory: str) -> DirectoryListing:
        return DirectoryListing(files[directory], directories[directory])

    return dict(walk_mail_tree("", list_directory))
