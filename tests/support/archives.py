"""The bytes of archives and of WARC records."""

import io
import tarfile
import zipfile


def tar_of(files):
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return stored.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stored.getvalue()


def warc_record(content, kind=b"resource", more=b""):
    header = b"WARC/1.0\r\nWARC-Type: %b\r\n%bContent-Length: %d" % (kind, more, len(content))
    return b"%b\r\n\r\n%b\r\n\r\n" % (header, content)
