"""Loaded as a stand-in router's Python starts. Hides what OpenWrt ships in packages that were not installed."""

import sys

# From lang/python/python3/files/python3-package-*.mk in OpenWrt's packages feed. python3-light holds the rest.
PACKAGES = {
    "asyncio": "asyncio _asyncio",
    "cgi": "cgi cgitb",
    "codecs": "unicodedata _codecs_cn _codecs_hk _codecs_iso2022 _codecs_jp _codecs_kr _codecs_tw",
    "ctypes": "ctypes _ctypes",
    "dbm": "dbm _dbm",
    "decimal": "decimal _decimal",
    "logging": "logging",
    "lzma": "lzma _lzma",
    "multiprocessing": "multiprocessing _multiprocessing",
    "ncurses": "curses _curses",
    "openssl": "_hashlib _ssl",
    "pydoc": "doctest pydoc",
    "pynacl": "nacl",
    "readline": "readline",
    "sqlite3": "sqlite3 _sqlite3",
    "unittest": "unittest",
    "urllib": "urllib email",
    "uuid": "uuid _uuid",
    "webbrowser": "webbrowser",
    "xml": "xml xmlrpc pyexpat _elementtree",
}

with open("/etc/packages") as file:
    installed = file.read().split()
for package, modules in PACKAGES.items():
    if f"python3-{package}" not in installed:
        sys.modules.update(dict.fromkeys(modules.split()))
