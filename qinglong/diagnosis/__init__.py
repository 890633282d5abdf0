"""Why a run failed or waits, or a task did not run, and the words for it."""
