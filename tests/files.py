"""Build and read trees of mail files."""

import io
import os
import tarfile
import zipfile

from spamnb.mail.sources import read_source


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def write_archive(path, files):
    """Write a zip or tar file, according to the suffix of `path`."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w:" + path.suffix[1:].removeprefix("tar")) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def read_all(source):
    """Return the messages of `source` by name, and the error messages."""
    errors = []
    messages = dict(read_source(str(source), errors.append))
    return messages, [str(error) for error in errors]


def list_names(source):
    messages, errors = read_all(source)
    assert errors == []
    return [os.path.relpath(name, source) for name in messages]
