"""Jobs in a project's script folder, when that has packages or, in a Cluster, edits that a node must have first."""
