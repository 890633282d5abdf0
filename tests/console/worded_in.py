"""Where the server words what the editor and the pages of accounts, subscriptions, scripts and alerts can show.

A place is MODULE, MODULE:NAME or MODULE:NAME:SENTENCE, and may hold the wildcards of fnmatch.
"""

SHOWN = (
    "alerts/courier.py",
    "alerts/errand.py",
    "alerts/kinds.py:url_problem",
    "control/receivers.py:remove",
    "control/tasks.py",
    "model/definition.py",
    "model/fields.py",
    "model/schedule.py:_six_fields",
    "model/secret.py:check_item",
    "model/task_keys.py:_[a-z]*",
    "model/task_text.py",
    "model/units.py:parse_duration",
    "model/variables.py:check_label",
    "model/variables.py:parse_pick",
    "operations/writes/alerts.py:_test_new",
    "operations/writes/subscriptions.py",
    "sources/subscription/request.py",
    "sources/subscription/update.py:carryover_notes",
)
NOT_SHOWN = (
    # Pieces of sentences that are translated whole.
    "model/definition.py:*:*it has X",
    "model/definition.py:*:run, task*",
    "model/definition.py:*:(or expect*",
    "model/definition.py:normalise_task",
    "model/fields.py:*:The value",
    "model/fields.py:*:must be X",
    "model/task_keys.py:*:The pattern X",
    "model/task_keys.py:_check_workdir",
    "sources/subscription/request.py:_SECRET_PATTERN",
    "sources/subscription/request.py:check:Each setting",
    "sources/subscription/request.py:check:The credential, *",
    # The console sends no such request.
    "operations/writes/subscriptions.py:*:Give the url*",
    "sources/subscription/request.py:check:Write the extensions*",
    # These stay in English: they are rare, and the console's size is limited.
    "alerts/kinds.py:*:*option*",
    "model/definition.py:_check_keys_beside_steps:[wS]*",
    "model/task_keys.py:_check_steps",
    "operations/writes/subscriptions.py:*:The settings pass*",
    "operations/writes/subscriptions.py:*:Shorten*",
)
#: Patterns for the words of a library, and for sentences that the server puts together from pieces.
BY_LIBRARIES = (
    "Schedule {0} has a bad …, {1}",
    "Schedule {0} can never fire…",
    "must be an integer from {0} to {1}",
    "must be one of {0}",
    "The name {0} must be a variable name…",
)
