"""The checks of `doctor`, one file for each group. None of them changes anything."""
