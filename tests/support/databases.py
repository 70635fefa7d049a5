"""Fresh stores for tests: a SQLite file, and a database on a private PostgreSQL server.

A test that takes `store_url` runs on both. Without PostgreSQL that half is skipped, or with
NARROWGATE_REQUIRE_POSTGRES=1 fails.
"""

import atexit
import importlib.util
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pytest


def _missing(reason):
    if os.environ.get("NARROWGATE_REQUIRE_POSTGRES") == "1":
        pytest.fail(f"{reason}, and NARROWGATE_REQUIRE_POSTGRES=1", pytrace=False)
    pytest.skip(reason)


def postgres_programs():
    """The folder that holds initdb and pg_ctl."""
    if importlib.util.find_spec("psycopg") is None:
        _missing("PostgreSQL is not tested: psycopg is not installed")
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        _missing("PostgreSQL is not tested: no initdb on PATH or under /usr/lib/postgresql")
    return Path(found).resolve().parent


def unprivileged_user():
    """Whom root becomes, where root would be refused or would get round a file's permissions."""
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


class PostgresServer:
    """Listens only on a socket in its own temporary folder. A context manager."""

    def __init__(self):
        self.programs = postgres_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="narrowgate-pg-"))
        self.data = self.folder / "data"
        self._owner = os.getpid()
        self._numbers = itertools.count()
        self._user = {}
        if os.geteuid() == 0:
            user = unprivileged_user()
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        atexit.register(self.remove)
        options = ["--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=1"]
        self.run("initdb", "-D", self.data, "-U", "narrowgate", *options)
        self.configure(
            listen_addresses="",
            min_wal_size="32MB",
            max_wal_size="1GB",
            port=5432,
            unix_socket_directories=self.folder,
            max_connections=200,
        )
        self.start()

    def run(self, program, *arguments, **options):
        command = [self.programs / program, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self._user, **options
        )
        assert done.returncode == 0, f"{program} failed: {done.stdout}{done.stderr}"

    def configure(self, **settings):
        """Takes effect at the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def write_late(self):
        """So that a crash surely loses the log's latest records."""
        self.configure(wal_writer_delay="10s", autovacuum="off", bgwriter_lru_maxpages=0)
        self.stop()
        self.start()

    def start(self, **options):
        self.run("pg_ctl", "start", "-w", "-D", self.data, "-l", self.folder / "server.log", **options)

    def stop(self, *, crash=False):
        """A crash writes nothing more, so it loses the commits that were not durable yet."""
        self.run("pg_ctl", "stop", "-w", "-D", self.data, "-m", "immediate" if crash else "fast")

    def url(self, database="postgres", user="narrowgate"):
        return f"postgresql://{user}@/{database}?host={quote(str(self.folder), safe='')}&port=5432"

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as session:
            cursor = session.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"store_{os.getpid()}_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def new_store(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"store_{os.getpid()}_{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.url()}&options=-csearch_path%3D{name}"

    def remove(self):
        if os.getpid() == self._owner and self.folder.exists():
            if (self.data / "postmaster.pid").exists():
                self.stop(crash=True)
            shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()


class PgBouncer:
    """In transaction mode, before every database of a server. It listens on a socket beside the server's."""

    def __init__(self, server, pool_size=3):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if program is None:
            _missing("a pooler is not tested: no pgbouncer on PATH")
        self.server, self._port = server, 6432 + next(server._numbers)
        folder = server.folder
        (folder / "users.txt").write_text('"narrowgate" ""\n')
        settings = {
            "listen_port": self._port,
            "unix_socket_dir": folder,
            "auth_type": "trust",
            "auth_file": folder / "users.txt",
            "pool_mode": "transaction",
            "default_pool_size": pool_size,
            "server_round_robin": 1,  # so that a client's next transaction gets another server process
            "server_login_retry": 0,
        }
        lines = ["[databases]", f"* = host={folder} port=5432", "[pgbouncer]"]
        file = folder / f"pgbouncer-{self._port}.ini"
        file.write_text("\n".join([*lines, *(f"{name} = {value}" for name, value in settings.items())]))
        self._process = subprocess.Popen([program, "--quiet", file], cwd=folder, **server._user)
        while not (folder / f".s.PGSQL.{self._port}").exists():
            assert self._process.poll() is None, "pgbouncer did not start"
            time.sleep(0.01)

    def before(self, url):
        """The same database, through the pooler."""
        return url.replace("port=5432", f"port={self._port}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


@cache
def shared_server():
    """One server for the whole run. A test that stops its server makes its own."""
    return PostgresServer()


@pytest.fixture
def postgres_url():
    return shared_server().new_store()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    return f"sqlite:///{tmp_path}/store.db" if request.param == "sqlite" else shared_server().new_store()
