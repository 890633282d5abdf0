"""The bounded reads: input rules, re-checks, field allowlists and cursors."""
