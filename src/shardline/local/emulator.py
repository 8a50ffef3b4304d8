"""Starts and stops the emulator, cut off from the user's AWS settings, and makes clients for it."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from shardline import names
from shardline.errors import ShardlineError
from shardline.local.front import DeployedApi

HOST = "127.0.0.1"
ACCOUNT = "000000000000"
DEFAULT_PORT = 4600
_INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "PYTHONUSERBASE")


class Launch(Struct, frozen=True):
    """What the emulator's process is told."""

    sockets: list[int]
    api_port: int
    scratch: str
    leftovers: list[str]  # files to remove if the parent is killed
    data_file: str | None


class SaveData(Struct, frozen=True, tag=True):
    """Save now and from now on, as data of this schema. With None: save now, and then wait."""

    source: str | None


class Command(Enum):
    RESTORE_DATA = auto()  # fill the stack with the saved data
    SAVE_LAST = auto()  # save, and answer no write after that
    CHECK_IDLE = auto()  # fail if a function has work waiting
    EMPTY_STACK = auto()  # remove every item and message


Instruction = Command | DeployedApi | SaveData


class Emulator(Struct, frozen=True):
    api_url: str
    endpoint_url: str
    log: Path
    process: "subprocess.Popen[bytes]"

    def client(self, service: str) -> Any:
        return emulator_client(self.endpoint_url, service)

    def instruct(self, instruction: Instruction) -> None:
        """Returns once it is carried out. After a DeployedApi, `api_url` leads to that API."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(msgspec.json.encode(instruction) + b"\n")
        if not (answer := self.process.stdout.readline()):
            self.process.wait()
            self.check()
        if failure := answer.strip():
            raise ShardlineError(failure.decode())

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ShardlineError(f"the emulator stopped. Its log is {self.log}")


@contextmanager
def running_emulator(
    log: Path,
    *,
    port: int | None = 0,
    enforce_iam: bool = False,
    leftovers: Sequence[Path] = (),
    locks: Sequence[int] = (),
    data_file: Path | None = None,
) -> Iterator[Emulator]:
    """Its sockets listen from the start, so a request simply waits until it is up. It holds `locks` too."""
    with ExitStack() as cleanup:
        scratch = tempfile.mkdtemp(prefix="shardline-")
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        # The same in each run on that data, so that a running program finds the stack again after a restart.
        own_port = 20_000 + crc32(bytes(data_file)) % 10_000 if data_file else 0
        with (
            _listen(port, DEFAULT_PORT) as api,
            _listen(None, own_port) as endpoint,
            log.open("wb") as output,
        ):
            api_port, endpoint_port = api.getsockname()[1], endpoint.getsockname()[1]
            sockets, kept_in = [api.fileno(), endpoint.fileno()], str(data_file) if data_file else None
            launch = Launch(sockets, api_port, scratch, list(map(str, leftovers)), kept_in)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "shardline.local.server", msgspec.json.encode(launch)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=scratch,
                env=_environment(endpoint_port, scratch, enforce_iam),
                pass_fds=[*launch.sockets, *locks],
                start_new_session=True,
            )
            cleanup.enter_context(process)
            cleanup.callback(_kill_group, process.pid)
        yield Emulator(f"http://{HOST}:{api_port}", f"http://{HOST}:{endpoint_port}", log, process)


def require_emulator(extra: str) -> None:
    if not find_spec("ministack"):
        raise ShardlineError(
            f"the emulator is not installed. Install Shardline again with its `{extra}` extra."
        )


def isolated_environment() -> dict[str, str]:
    """Enough to run Python and Node, with dummy keys in place of anything that could reach AWS."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "AWS_ACCESS_KEY_ID": names.LOCAL_KEY,
        "AWS_SECRET_ACCESS_KEY": names.LOCAL_KEY,
        "AWS_DEFAULT_REGION": names.LOCAL_REGION,
        "AWS_REGION": names.LOCAL_REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "*",
    }


def _environment(port: int, scratch: str, enforce_iam: bool) -> dict[str, str]:
    return isolated_environment() | {
        "AUTH": str(enforce_iam).lower(),
        "GATEWAY_PORT": str(port),
        "MINISTACK_HOST": HOST,
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "LOG_LEVEL": "WARNING",
        "TMPDIR": scratch,
        # Given a Docker daemon, it would remove the containers of the user's other ministacks.
        "DOCKER_HOST": f"unix://{scratch}/no-docker",
    }


def _listen(port: int | None, usual: int) -> socket.socket:
    """None stands for the usual port, or any other if that is taken."""
    try:
        return socket.create_server((HOST, usual if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0, 0)
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
        raise ShardlineError(f"port {port} {cause}. Choose another with --port.") from None


def _kill_group(leader: int) -> None:
    # Whatever is kept has been saved by now. The functions' processes are in the group.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def emulator_client(url: str, service: str) -> Any:
    """A boto3 client that no profile, key or proxy of the user's has a say in."""
    from botocore.config import Config
    from botocore.session import Session

    fixed = {"profile": None, "config_file": os.devnull, "defaults_mode": "legacy"}
    session = Session(session_vars={name: (None, None, value, None) for name, value in fixed.items()})
    config = Config(
        proxies={},
        s3={"addressing_style": "path"},
        retries={"mode": "standard"},
        use_fips_endpoint=False,
        use_dualstack_endpoint=False,
    )
    return session.create_client(
        service,
        names.LOCAL_REGION,
        endpoint_url=url,
        aws_access_key_id=names.LOCAL_KEY,
        aws_secret_access_key=names.LOCAL_KEY,
        config=config,
    )
