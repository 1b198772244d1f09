"""An empty database for each test, in a cluster from `real_systems.postgres_server`."""

import contextlib
import os

import psycopg


@contextlib.contextmanager
def new_database(cluster):
    name = f"test_{os.urandom(4).hex()}"
    with psycopg.connect(cluster, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{cluster.rpartition('/')[0]}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
