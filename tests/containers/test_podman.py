"""Containers through real podman. Use tests/containers/run, which gives them a machine of their own."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from host import Host

from tests.support.machine import eventually, needs_cgroups

# Docker starts its containers with runc.
RUNTIMES = ["crun", pytest.param("runc", marks=needs_cgroups)]


@pytest.fixture(scope="module")
def host(request):
    with tempfile.TemporaryDirectory(dir="/var/lib", ignore_cleanup_errors=True) as folder:
        machine = Host(Path(folder))
        machine.start_daemon()
        Path("/run/cdi").mkdir()
        Path("/run/cdi/cotenant.json").write_text(machine.run("cotenant", "container", "spec"))
        yield machine
        if request.session.testsfailed:
            machine.print_log()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_process_of_a_container_is_under_one_quota(host, runtime):
    options = "--detach --read-only --env COTENANT_MEMORY=20G --env COTENANT_SMS=32"
    host.container(runtime, options, "program", "first", "--gib=12", device="1", runtime=runtime)
    assert host.note("first") == {"pid": 1, "total_gib": 20, "allocated": True}
    later = {
        "plain": [runtime],
        "bare": [
            runtime,
            "env",
            "--ignore-environment",
            "PATH=/usr/bin",
            *host.driver_variables,
            "bash",
            "-c",
            '"$@"',
            "-",
        ],
        "user": ["--user=7", "--env=COTENANT_JOB=/none", runtime],
    }
    for name, way in later.items():
        assert host.podman("exec", *way, "program", name, "--gib=12", "--once") == ""
        assert (host.note(name)["total_gib"], host.note(name)["allocated"]) == (20, False)
    job = host.job(runtime)
    assert (job["gpu_index"], job["sms"], job["escapes"]) == (1, 32, [])
    host.release("first", *later)
    assert host.podman("wait", runtime) == "0"
    assert host.ended(runtime)["state"] == "done"
    eventually(lambda: not list(Path("/run/cotenant").glob("job-*")))


def test_a_process_with_a_loader_of_its_own_is_flagged(host):
    host.container("nix", "--detach", "program", "nix")
    host.note("nix")
    host.podman("exec", "--detach", "--user=7", "nix", "stray", "stray")
    eventually(lambda: host.job("nix")["escapes"] == ["not_preloaded"])
    host.release("nix", "stray")
    host.ended("nix")


def test_only_one_users_shared_containers_share_a_fault_domain(host):
    ways = {
        "a": ("0.shared", ""),
        "b": ("0.shared", ""),
        "apart": ("0", "--env COTENANT_TRUST=1"),
        "other": ("0.shared", "--user 1:1"),
    }
    program = ["python3", "-S", host.folder / "program.py", host.work / "outside"]
    host.run("cotenant", "submit", "--name=outside", "--trust", "--gpu=0", *program)
    host.note("outside")
    for name, (device, options) in ways.items():
        host.container(name, f"--detach {options}", "program", name, device=device)
        host.note(name)
    jobs = {name: host.job(name) for name in [*ways, "outside"]}
    assert jobs["a"]["fault_domain"] == jobs["b"]["fault_domain"]
    assert len({job["fault_domain"] for job in jobs.values()}) == 4
    assert [job["escapes"] for job in jobs.values()] == [[]] * 5
    assert (jobs["a"]["user"], jobs["other"]["user"]) == ("root", "daemon")
    # They take hardware queues from one table, and a process of another user stays off their server.
    locked = host.podman(
        "exec", "a", "python3", "-c", "import os; print(os.stat('/.cotenant/mps/0/cotenant-queues').st_ino)"
    )
    assert Path("/proc/locks").read_text().count(f":{locked} ") == 2
    host.podman("exec", "--user=7", "a", "program", "guest", "--once")
    assert host.job("a")["escapes"] == []
    host.release(*jobs, "guest")
    assert [host.ended(name)["state"] for name in jobs] == ["done"] * 5


def test_a_service_goes_before_a_container_in_another_fault_domain(host):
    host.container("background", "--detach", "program", "background")
    host.note("background")
    host.container("service", "--detach --env COTENANT_LATENCY=1", "program", "service")
    host.note("service")
    eventually(lambda: "a service" in host.run("cotenant", "explain", "service"))

    def turn_table_of(name):
        lines = Path(f"/proc/{host.job(name)['pid']}/maps").read_text().splitlines()
        return next((line.split()[4] for line in lines if "cotenant-turns" in line), None)

    def holders_socket_in(name):
        return next(Path(f"/proc/{host.job(name)['pid']}/root/.cotenant/holder").iterdir()).stat().st_ino

    # Neither can write what the other reads, and only the service reaches the socket for urgent jobs.
    assert eventually(lambda: turn_table_of("background")) != eventually(lambda: turn_table_of("service"))
    [urgent] = Path("/run/cotenant/urgent").glob("*/*")
    assert holders_socket_in("background") != holders_socket_in("service") == urgent.stat().st_ino
    assert urgent.parent.name == host.job("service")["gpu"].removeprefix("GPU-").replace("-", "")
    host.release("background", "service")
    assert [host.ended(name)["state"] for name in ("background", "service")] == ["done"] * 2


def test_stopping_or_killing_a_container_harms_no_neighbour_even_with_no_daemon(host):
    ends = {"stopped": ["stop", "--time=1"], "killed": ["kill"], "removed": ["rm", "--force", "--time=0"]}
    for name in ["neighbour", "cancelled", *ends]:
        host.container(name, "--detach", "program", name, device="0.shared")
        host.note(name)
    assert len({host.job(name)["fault_domain"] for name in ["neighbour", "cancelled", *ends]}) == 1

    # A first process ignores what it does not handle, as it does without cotenant.
    host.podman("kill", "--signal=TERM", "neighbour")
    # The containers must find the next holder.
    holder = int(host.run("pgrep", "--exact", "gpu-holder"))
    os.kill(holder, signal.SIGKILL)

    def held():
        pids = set(host.run("pgrep", "--exact", "gpu-holder", check=False).split()) - {str(holder)}
        return sum(host.run("ls", "-l", f"/proc/{pid}/fd", check=False).count("nvidiactl") for pid in pids)

    eventually(lambda: held() == 5)
    host.run("cotenant", "cancel", "cancelled")
    assert host.podman("wait", "cancelled") == "137"
    host.daemon.kill()
    host.daemon.wait()
    for name, arguments in ends.items():
        host.podman(*arguments, name)
    host.start_daemon()
    for name in ends:
        host.ended(name)

    launches = host.job("neighbour")["launches"]
    eventually(lambda: host.job("neighbour")["launches"] > launches)
    host.podman("exec", "neighbour", "program", "late", "--once")
    host.release("neighbour")
    assert host.podman("wait", "neighbour") == "0"
    job = host.ended("neighbour")
    assert (job["state"], job["harmed"], job["escapes"]) == ("done", False, [])
    assert "died_busy" not in host.incidents()


@pytest.mark.parametrize("device", ["any", "0.shared"])
def test_root_in_a_container_has_nothing_of_the_host_but_its_own_job(host, device):
    def found(*tests):
        return set(host.podman("exec", device, "find", "/.cotenant", *tests, "-printf", "%P ").split())

    host.container(device, "--detach", "program", device, device=device)
    host.note(device)
    is_shared = device != "any"
    sockets = host.podman("exec", device, "find", "/", "-path", "/proc", "-prune", "-o", "-type", "s", "-print").split()
    assert {Path(each).parent for each in sockets} == {
        Path("/.cotenant/holder"),
        *[Path("/.cotenant/mps/0")] * is_shared,
    }
    tables = {"mps/cotenant-phases", "mps/cotenant-queues"} if is_shared else set()
    assert found("(", "-type", "f", "-o", "-type", "d", ")", "-writable") == {"block", *tables}
    assert "cotenant" not in Path("/proc/self/mountinfo").read_text().replace("cotenant-test", "")
    # The block is open to all in the container, and to no other user of the host.
    block = f"/run/cotenant/job-{host.job(device)['id']}.block"
    assert "Permission denied" in host.run("setpriv", "--reuid=1", "head", "-c1", block, check=False)
    host.release(device)
    host.ended(device)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_container_that_cannot_be_confined_does_not_start_and_says_why(host, runtime):
    def refusal(options="", **how):
        said = host.container(
            "refused", f"--rm {options}", "sh", "-c", "echo >/work/ran", runtime=runtime, check=False, **how
        )
        assert not (host.work / "ran").exists()
        return said

    assert "COTENANT_MEMORY" in refusal("--env COTENANT_MEMORY=much")
    assert "set it to 1 or 0" in refusal("--env COTENANT_LATENCY=maybe")
    assert "500" in refusal("--env COTENANT_SMS=500")

    old = host.folder / f"old-{runtime}"
    shutil.copytree(host.image, old, copy_function=os.link)
    libc = next(old.rglob("libc.so.6"))
    text = libc.read_bytes()
    libc.unlink()
    assert "the image has no glibc" in refusal(image=old)
    for minor in range(32, 50):
        text = text.replace(f"GLIBC_2.{minor}\0".encode(), b"GLIBC_2.31\0")
    libc.write_bytes(text)
    assert "the image has glibc 2.31" in refusal(image=old)
    assert host.job("refused") is None
    assert "one job on one card" in refusal("--device=cotenant/gpu=1 --env=COTENANT_NAME=twice")
    host.ended("twice")


def test_an_images_own_preloads_stay_and_its_links_stay_inside_it(host):
    image = host.folder / "linked"
    shutil.copytree(host.image, image, copy_function=os.link)
    outside = host.folder / "list"
    outside.write_text("/host.so")
    inside = image / outside.relative_to("/")
    inside.parent.mkdir(parents=True)
    inside.write_text("libz.so.1")
    (image / "etc").mkdir(exist_ok=True)
    (image / "etc/ld.so.preload").symlink_to(outside)
    maps = host.container(
        "linked", "--env LD_PRELOAD=libm.so.6", "sh", "-c", "while read l; do echo $l; done </proc/$$/maps", image=image
    )
    assert [name in maps for name in ("libz.so", "libm.so", "libcotenant_preload.so", "host.so")] == [
        True,
        True,
        True,
        False,
    ]
    assert outside.read_text() == "/host.so"


def test_a_device_may_fix_a_jobs_terms_whatever_the_variables_say(host):
    spec = json.loads(Path("/run/cdi/cotenant.json").read_text())
    device = spec["devices"][0]
    device["name"] = "claim"
    device["containerEdits"]["hooks"][-1]["args"][3:] = ["--gpu=1", "--group=team", "--memory=5G", "--name=claim"]
    Path("/run/cdi/claim.json").write_text(json.dumps(spec | {"devices": [device]}))
    options = "--env COTENANT_MEMORY=50G --env COTENANT_LATENCY=1 --uidmap 0:100000:65536"
    image = shutil.copytree(host.image, host.folder / "mapped")
    host.run("chown", "-R", "100000:100000", image)
    host.container("claim", options, "program", "claim", "--once", device="claim", image=image)
    assert host.note("claim")["total_gib"] == 5
    job = host.ended("claim")
    assert (job["gpu_index"], job["responses"], job["user"], job["escapes"]) == (1, None, "100000", [])
