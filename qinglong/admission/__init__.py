"""The one gate: credential, policy, audit, fence."""
