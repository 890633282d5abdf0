"""Fetch an archive or a single script over HTTP, with no git. Its SHA-256 stands for a commit."""

import hashlib
import os
import stat
import string
import tarfile
import zipfile
import zlib
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from http.client import HTTPException
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from qinglong import __version__
from qinglong.model.subscription import Kind, SubscriptionSettings, shown_url
from qinglong.model.text import one_line
from qinglong.sources.subscription.failures import CommitGoneError, FetchError
from qinglong.sources.subscription.unpacking import CHUNK_BYTES, Unpacker, check_limits

_STALL_SECONDS = 60
_ZIP_UTF8_FLAG = 0x800


class Download:
    def __init__(self, settings: SubscriptionSettings, credential: str, scratch: str) -> None:
        self._settings, self._credential = settings, credential
        self._file = os.path.join(scratch, "download")

    def _failure(self, cause: str) -> FetchError:
        return FetchError(f"Cannot fetch {one_line(shown_url(self._settings.url), 150)}: {one_line(cause, 200)}")

    def _request(self) -> request.Request:
        url = quote(self._settings.url, safe=string.punctuation)
        asked = request.Request(url, headers={"User-Agent": f"qinglong/{__version__}"})
        if login := self._credential:
            # A redirect may lead to another host.
            proof = f"Basic {b64encode(login.encode()).decode()}" if ":" in login else f"Bearer {login}"
            asked.add_unredirected_header("Authorization", proof)
        return asked

    def _chunks(self) -> Iterator[bytes]:
        proxy = self._settings.proxy
        if proxy.startswith("socks"):
            raise self._failure("only a git repository can be fetched through a SOCKS proxy.")
        opener = request.build_opener(request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None))
        try:
            with opener.open(self._request(), timeout=_STALL_SECONDS) as reply:
                check_limits(1, reply.length or 0)
                while chunk := reply.read(CHUNK_BYTES):
                    yield chunk
                if reply.length:
                    raise self._failure("the download was cut short.")
        except HTTPError as error:
            advice = " If it is private, check --credential." if error.code in (401, 403) else ""
            raise self._failure(f"the server answered HTTP {error.code}.{advice}") from None
        except URLError as error:
            raise self._failure(f"{error.reason}.") from None
        except OSError as error:
            raise self._failure(f"{error}.") from None
        except (HTTPException, ValueError) as error:
            # Its message could quote the URL or the credential.
            raise self._failure(f"the request or the reply was not valid HTTP ({type(error).__name__}).") from None

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        os.makedirs(os.path.dirname(self._file), exist_ok=True)
        with open(self._file, "wb") as file:
            for chunk in self._chunks():
                check_limits(1, file.tell() + len(chunk))
                file.write(chunk)
                digest.update(chunk)
        with open(self._file, "rb") as file:
            start = file.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
        if not start:
            raise self._failure("the server sent an empty file.")
        if start.startswith((b"<!doctype", b"<html", b"<head")):
            raise self._failure("the server sent a web page. Give the address of the raw file.")
        return digest.hexdigest()

    def latest(self) -> str:
        return self._digest

    def fetch(self, commit: str | None, unpacker: Unpacker, tree: str) -> str:
        if commit and not self._digest.startswith(commit):
            raise CommitGoneError(f"{shown_url(self._settings.url)} no longer gives the file {commit[:12]}.")
        digest, is_archive = self._digest, self._settings.kind == Kind.ARCHIVE
        try:
            if not is_archive:
                with open(self._file, "rb") as file:
                    name = os.path.basename(unquote(urlsplit(self._settings.url).path)) or "script"
                    unpacker.add_file(name, file, os.path.getsize(self._file), is_executable=False)
            elif urlsplit(self._settings.url).path.lower().endswith(".zip"):
                _unpack_zip(self._file, unpacker)
            else:
                _unpack_tar(self._file, unpacker)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise self._failure(f"the archive cannot be read ({error}).") from None
        unpacker.finish(tree, unwrap=is_archive)
        os.unlink(self._file)
        return digest


def _unpack_zip(path: str, unpacker: Unpacker) -> None:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not (member.is_dir() or _is_litter(member.filename))]
        check_limits(len(members), sum(member.file_size for member in members))
        for member in members:
            name, mode = _name_in_zip(member), member.external_attr >> 16
            with archive.open(member) as source:
                if stat.S_ISLNK(mode):
                    unpacker.read_link(name, source, member.file_size)
                else:
                    unpacker.add_file(name, source, member.file_size, bool(mode & stat.S_IXUSR))


def _name_in_zip(member: zipfile.ZipInfo) -> str:
    """Some programs write UTF-8 without the flag that says so, and zipfile then reads it as code page 437."""
    if not member.flag_bits & _ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _unpack_tar(path: str, unpacker: Unpacker) -> None:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isdir() or _is_litter(member.name):
                unpacker.count(member.size)
            elif member.issym():
                unpacker.add_link(member.name, member.linkname)
            elif member.isreg() and (source := archive.extractfile(member)):
                unpacker.add_file(member.name, source, member.size, bool(member.mode & stat.S_IXUSR))
            else:
                unpacker.leave_out(member.name, "it is not a plain file")
        # tarfile takes a file that ends between two members for a whole one.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short")


def _is_litter(name: str) -> bool:
    """What macOS adds to an archive."""
    return name.startswith("__MACOSX/") or os.path.basename(name).startswith("._")
