"""Cluster: the store on PostgreSQL."""
