"""Pods through a real Kubernetes and the Helm chart. Use tests/cluster/run, which gives them a machine of their own."""

import json
import os
import re
import signal
import statistics
import tempfile
import urllib.request
from pathlib import Path

import pytest
from one_node import APPLICATION, ROOT, Kubernetes

from tests.support.machine import eventually

CONTEXT_GIB = 0.75
CARD_SMS = 132


@pytest.fixture(scope="module")
def cluster(request):
    cluster = Kubernetes(Path(tempfile.mkdtemp(dir="/var/lib")))
    try:
        cluster.start()
        for namespace in ("one", "two"):
            cluster.kubectl("create", "namespace", namespace)
        cluster.helm("install", "image=localhost/cotenant:1")
    except AssertionError:
        cluster.print_log()
        raise
    yield cluster
    if request.session.testsfailed:
        cluster.print_log()


@pytest.fixture(autouse=True)
def empty_cards(cluster):
    """So that one failure does not keep every later pod waiting."""
    yield
    for namespace in ("one", "two"):
        cluster.kubectl("delete", f"--namespace={namespace}", "pods", "--all", "--now", "--wait=false")


def launches_while(cluster, pods, enough):
    """Of each pod, until they have made that many more between them."""

    def counts():
        jobs = json.loads(cluster.run("cotenant", "ps", "--json"))["jobs"]
        return [next(job["launches"] for job in jobs if job["name"] == pod) for pod in pods]

    before = counts()
    eventually(lambda: sum(counts()) >= sum(before) + enough)
    return [now - then for now, then in zip(counts(), before, strict=True)]


def test_the_guides_pod_is_a_job_and_its_metrics_name_it(cluster):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/operations/kubernetes.md").read_text(), re.DOTALL)
    cluster.create(example.replace("IMAGE", APPLICATION), "--namespace=one")
    assert eventually(lambda: cluster.job("one/train"))["memory_limit_bytes"] == (20 - CONTEXT_GIB) * 2**30
    with urllib.request.urlopen(f"http://{cluster.own_pod('daemon')['status']['podIP']}:9401/metrics") as answer:
        assert re.search(
            r'^cotenant_job_paused\{.*,namespace="one",pod="train"\} 0', answer.read().decode(), re.MULTILINE
        )
    assert "end it with kubectl" in cluster.run("cotenant", "cancel", "one/train", check=False)
    cluster.kubectl("delete", "--namespace=one", "pod/train", "--now")
    cluster.ended("one/train")
    eventually(lambda: not list(Path("/run/cdi").iterdir()))


def test_quotas_and_shares_hold_between_users_and_a_claim_that_does_not_fit_waits(cluster):
    cluster.pod("one/large", "--gib=30", memory="40Gi", smPercent=75, user=1)
    cluster.pod("two/small", "--gib=30", memory="20Gi", smPercent=25, user=2)
    assert cluster.note("large") == {"pid": 1, "total_gib": 40 - CONTEXT_GIB, "allocated": True}
    assert cluster.note("small") == {"pid": 1, "total_gib": 20 - CONTEXT_GIB, "allocated": False}
    cluster.pod("one/short-of-sms", memory="1Gi", smPercent=10)
    cluster.pod("one/short-of-memory", memory="70Gi", smPercent=1)
    waiting = ("one/short-of-sms", "one/short-of-memory")
    for pod in waiting:
        eventually(lambda pod=pod: cluster.has_event(pod, "cannot allocate all claims"))

    large, small = launches_while(cluster, ["one/large", "two/small"], 400)
    assert 2 < large / small < 4.5  # left to the driver, it would be 1
    assert [cluster.status(pod)["phase"] for pod in waiting] == ["Pending"] * 2

    cluster.finish("one/large")
    cluster.note("short-of-sms")
    cluster.finish("one/short-of-sms")
    eventually(lambda: cluster.job("two/small")["sms"] == CARD_SMS)
    assert cluster.status("one/short-of-memory")["phase"] == "Pending"
    cluster.finish("two/small")
    assert cluster.note("short-of-memory")["total_gib"] == 70 - CONTEXT_GIB
    cluster.finish("one/short-of-memory")
    log = cluster.kubectl("logs", "--namespace=kube-system", "daemonset/cotenant-driver")
    assert statistics.median(map(int, re.findall(r"prepared \S+ in (\d+) ms", log))) < 200


def test_only_a_namespace_shares_a_fault_domain_and_deleting_a_pod_by_force_harms_no_neighbour(cluster):
    shared = {"kind": "cotenant-shared", "memory": "10Gi", "card": 1}
    cluster.pod("one/neighbour", smPercent=25, **shared)
    cluster.pod("one/deleted", "--deaf", smPercent=60, **shared)
    cluster.pod("two/foreign", **shared)
    cluster.pod("one/apart", **shared | {"kind": "cotenant"})
    pods = ["one/neighbour", "one/deleted", "two/foreign", "one/apart"]
    for pod in pods:
        cluster.note(pod.split("/")[1])
    neighbour, deleted, *others = (cluster.job(pod)["fault_domain"] for pod in pods)
    assert neighbour == deleted
    assert len({neighbour, *others}) == 3
    eventually(lambda: 32 <= cluster.job("one/neighbour")["sms"] < 72 <= cluster.job("one/deleted")["sms"] < CARD_SMS)

    # The heir gets the share while the deleted pod may still be running.
    cluster.pod("one/heir", smPercent=60, **shared)
    cluster.kubectl("delete", "--namespace=one", "pod/deleted", "--force")
    cluster.note("heir")
    cluster.ended("one/deleted")
    launches_while(cluster, ["one/neighbour"], 10)
    cluster.finish("one/neighbour", "one/heir", "two/foreign", "one/apart")
    assert "died_busy" not in cluster.incidents()


def test_a_class_gives_low_latency(cluster):
    cluster.pod("one/background", memory="10Gi")
    cluster.pod("two/service", kind="cotenant-latency", memory="10Gi")
    cluster.note("background")
    cluster.note("service")
    eventually(lambda: "a service" in cluster.run("cotenant", "explain", "two/service"))
    inside = ["exec", "--namespace=two", "service", "--"]
    sockets = cluster.kubectl(*inside, "find", "/", "-path", "/proc", "-prune", "-o", "-type", "s", "-print")
    assert {Path(each).parent for each in sockets.split()} == {Path("/.cotenant/holder")}
    cluster.kubectl(*inside, "program", "later", "--gib=9", "--once")
    assert not cluster.note("later")["allocated"]
    cluster.finish("one/background", "two/service")


def test_a_pod_that_could_not_be_kept_to_its_claim_does_not_run(cluster):
    cluster.pod("one/owner", memory="10G")
    assert cluster.note("owner")["total_gib"] == pytest.approx(10e9 / 2**30 - CONTEXT_GIB, abs=0.001)
    cluster.pod("one/borrower", claim="owner")
    cluster.pod("one/twice", count=2, memory="1Gi")
    cluster.pod("one/pushy", config=[{"opaque": {"driver": "cotenant", "parameters": {"latency": True}}}], memory="1Gi")
    refusals = {"borrower": "give each container its own", "twice": "ask for one device", "pushy": "no parameters"}
    for name, text in refusals.items():
        eventually(lambda name=name, text=text: cluster.has_event(f"one/{name}", text))
        assert not (cluster.work / name).exists()
    cluster.kubectl("delete", "--namespace=one", "pods", *refusals, "--force")
    assert "exit code 137" in cluster.kubectl("exec", "--namespace=one", "owner", "--", "stray", "stray", check=False)
    cluster.finish("one/owner", escapes=["not_preloaded"])


def test_the_driver_can_touch_only_its_own_nodes_slice(cluster):
    pod = cluster.own_pod("driver")["metadata"]["name"]
    bound = ["--bound-object-kind=Pod", f"--bound-object-name={pod}"]
    driver = "--token=" + cluster.kubectl("create", "token", "--namespace=kube-system", "cotenant-driver", *bound)
    [ours] = cluster.get("resourceslices")["items"]
    ours["metadata"] = {"name": "another"}
    cluster.create(json.dumps(ours), driver, "--dry-run=server")
    ours["spec"]["nodeName"] = "elsewhere"
    assert "only its own cards" in cluster.create(json.dumps(ours), driver, check=False)
    assert "Forbidden" in cluster.kubectl("get", "pods", driver, check=False)


def test_pods_go_on_while_the_driver_the_daemon_and_the_kubelet_are_killed(cluster):
    pods = ["one/steady", "one/steady-too"]
    for pod in pods:
        cluster.pod(pod, kind="cotenant-shared", memory="10Gi")
    for pod in pods:
        cluster.note(pod.split("/")[1])
    daemon = json.loads(cluster.run("cotenant", "daemon", "status", "--json"))["pid"]
    driver = int(cluster.run("pgrep", "--full", "cotenant-dra$"))
    for pid in (cluster.processes["kubelet"].pid, driver, daemon):
        os.kill(pid, signal.SIGKILL)
    cluster.processes["kubelet"].wait()
    cluster.start_kubelet()
    eventually(lambda: "is running" in cluster.run("cotenant", "daemon", "status", check=False))
    cluster.pod("one/newcomer", kind="cotenant-shared", memory="10Gi")
    assert cluster.note("newcomer")["total_gib"] == 10 - CONTEXT_GIB
    assert len({cluster.job(pod)["fault_domain"] for pod in [*pods, "one/newcomer"]}) == 1
    for pod in pods:
        launches_while(cluster, [pod], 10)
    cluster.finish(*pods, "one/newcomer")


def test_a_pod_waits_for_a_missing_daemon_and_others_go_on_through_an_upgrade_that_oversubscribes(cluster):
    cluster.pod("one/lasting", kind="cotenant-shared", memory="10Gi", card=1)
    cluster.note("lasting")
    helpers = cluster.run("pgrep", "--full", "^gpu-holder|nvidia-cuda-mps-control")
    cluster.kubectl("delete", "--namespace=kube-system", "daemonset/cotenant-daemon", "--cascade=foreground")
    cluster.pod("one/first", "--gib=50", memory="60Gi", restart="OnFailure")
    eventually(lambda: cluster.has_event("one/first", "daemon"))
    assert not (cluster.work / "first").exists()

    cluster.helm("upgrade", "image=localhost/cotenant:2", "memoryFactor=1.5")
    assert set(cluster.run("pgrep", "--full", "^gpu-holder|nvidia-cuda-mps-control").split()) >= set(helpers.split())
    cluster.kubectl("exec", "--namespace=one", "lasting", "--", "program", "late", "--once")
    assert cluster.note("first")["allocated"]
    cluster.pod("two/second", "--gib=30", memory="60Gi")
    assert cluster.note("second")["allocated"]
    for pod in ("one/first", "two/second", "one/first"):
        moved = cluster.job(pod)["moved_bytes"]
        eventually(lambda pod=pod, moved=moved: cluster.job(pod)["moved_bytes"] > moved)
        launches_while(cluster, [pod], 10)
    cluster.finish("one/first")
    launches_while(cluster, ["one/lasting"], 10)
    cluster.finish("two/second", "one/lasting")
    assert "died_busy" not in cluster.incidents()


def test_no_claim_is_prepared_while_containerd_ignores_cdi(cluster):
    cluster.restart_containerd(has_cdi=False)
    cluster.pod("one/unconfined", memory="1Gi")
    eventually(lambda: cluster.has_event("one/unconfined", "set enable_cdi = true"), 60)
    assert not (cluster.work / "unconfined").exists()
    cluster.kubectl("delete", "--namespace=one", "pod/unconfined", "--force")

    cluster.restart_containerd(has_cdi=True)
    cluster.pod("one/confined", memory="10Gi")
    assert cluster.note("confined")["total_gib"] == 10 - CONTEXT_GIB
    cluster.finish("one/confined")
