"""Where the server words what the editor and the pages of accounts, subscriptions, scripts and alerts can show.

A place is MODULE, MODULE:NAME or MODULE:NAME:SENTENCE, and may hold the wildcards of fnmatch.
"""

SHOWN = ()
NOT_SHOWN = ()
#: Patterns for the words of a library, such as tomllib, which are not in our source.
BY_LIBRARIES = ()
