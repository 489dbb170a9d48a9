"""A job on two hosts, which are network namespaces of this test's own, joined by one link."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import pytest

from ranks_support import ENVIRONMENT, UNBOUND, job
from ranks_training import long_run
from support import sampled

ADDRESSES = ["10.77.0.1", "10.77.0.2"]
# A death is told by whoever learns of it first: the launcher, from its daemon, or the other rank, from its socket.
MESSAGES = {"cut": "it has waited 10 s", "kill": "signal 9|peer process has unexpectedly disconnected"}


class Host:
    def __init__(self, stack, name):
        script = f"hostname {name} && ip link set lo up && echo ready && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "--uts", "sh", "-c", script], **pipes))
        if (answer := holder.stdout.readline()) != b"ready\n":
            raise PermissionError(answer.decode().strip())
        self.pid = holder.pid
        self.enter = ["nsenter", "--target", str(self.pid), "--net", "--uts"]

    def ip(self, words):
        subprocess.run([*self.enter, "ip", *words.split()], check=True)


@pytest.fixture
def hosts():
    with contextlib.ExitStack() as stack:
        try:
            first, second = Host(stack, "first"), Host(stack, "second")
            first.ip(f"link add wire type veth peer name wire netns {second.pid}")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"this machine cannot make network namespaces: {error}")
        for host, address in zip((first, second), ADDRESSES, strict=True):
            host.ip(f"address add {address}/24 dev wire")
            host.ip("link set wire up")
        yield first, second


@contextlib.contextmanager
def start(hosts, folder, fault):
    remote_shell = folder / "remote-shell"
    remote_shell.write_text(f'#!/bin/sh\nshift\nexec {" ".join(hosts[1].enter)} sh -c "$*"\n')
    remote_shell.chmod(0o755)
    network = ["--host", ",".join(ADDRESSES), "--mca", "plm_rsh_agent", remote_shell, "--mca", "btl", "self,tcp"]
    command = ["mpirun", "-n", 2, *UNBOUND, "--mca", "pml", "ob1", *network, *job(long_run, folder / "run", fault)]
    launcher = subprocess.Popen(
        [*hosts[0].enter, *map(str, command)],
        env=ENVIRONMENT | {"FRIT_DISTRIBUTED_TIMEOUT": "10" if fault == "cut" else "300", "OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with launcher:
        try:
            yield launcher
        finally:
            launcher.kill()


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.may_skip
@pytest.mark.parametrize("fault", sampled(["cut", "kill"], {0}))
def test_the_job_ends_and_resumes_from_its_checkpoint(hosts, tmp_path, fault):
    with start(hosts, tmp_path, fault) as launcher:
        before = ""
        while "step 10\n" not in before and (line := launcher.stdout.readline()):
            before += line
        ranks = re.findall(r"process (\d+)", before)
        assert "step 9\n" in before and len(ranks) == 2, before
        if fault == "cut":
            hosts[0].ip("link set wire down")
            (tmp_path / "run.cut").touch()
        deadline = time.monotonic() + 60
        while any(map(is_running, ranks)):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        hosts[0].ip("link set wire up")  # Else mpirun itself would wait until TCP gives up on its daemon.
        output = before + launcher.communicate(timeout=100)[0]
    assert launcher.returncode != 0 and re.search(MESSAGES[fault], output), output

    with start(hosts, tmp_path, "none") as launcher:
        output = launcher.communicate(timeout=400)[0]
    assert launcher.returncode == 0 and output.count("finished") == 2, output
    assert [int(step) for step in re.findall(r"step (\d+)", output)] == [*range(10, 41)]
