"""A real Kubernetes of one node with two emulated cards, and cotenant's image as its Containerfile builds it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.containers.host import Host
from tests.support.machine import eventually

ROOT = Path(__file__).resolve().parents[2]
ADDRESS = "192.0.2.1"  # of the node, and also the first of the services', so that pods reach the API server unaided
GATES = "--feature-gates=DRAConsumableCapacity=true"
APPLICATION = "localhost/application:1"

# The kubelet insists on these. It is shown files in their place, since the real ones are the whole machine's.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs"]  # it would load a kernel module
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{APPLICATION}"
enable_cdi = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/run/networks" }}
[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd-opt"
"""
NETWORK = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "0%"},
    "failCgroupV1": False,
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/run/volume-plugins",
    "crashLoopBackOff": {"maxContainerRestartPeriod": "1s"},
}


class Kubernetes(Host):
    def __init__(self, folder):
        super().__init__(folder)
        # From here on, the only cotenant is the one that the chart installs.
        (folder / "bin/cotenant").unlink()
        tools = f"{ROOT}/.tools/containerd-trixie/usr/bin:{ROOT}/.tools/kubernetes/bin"
        self.environment["PATH"] += f":/var/lib/cotenant-programs/bin:{tools}"
        self.environment |= {"HOME": str(folder), "KUBECONFIG": f"{folder}/kubeconfig"}
        self.processes = {}

    def start(self):
        self._configure()
        self._start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self._start("containerd", "--config=containerd.toml")
        self._start(
            "kube-apiserver",
            GATES,
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={ADDRESS}",
            f"--service-cluster-ip-range={ADDRESS}/24",
            "--secure-port=443",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        self._make_images()
        eventually(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", 120)
        client = [GATES, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        accounts = ["--service-account-private-key-file=accounts.key", "--root-ca-file=apiserver.crt"]
        self._start("kube-controller-manager", *client, *accounts, "--flex-volume-plugin-dir=/run/volume-plugins")
        self._start("kube-scheduler", *client)
        self.start_kubelet()

    def _configure(self):
        for name, value in KERNEL_SETTINGS.items():
            stand_in = self.folder / Path(name).name
            stand_in.write_text(f"{value}\n")
            self.run("mount", "--bind", stand_in, f"/proc/sys/{name}")
        self.run("hostname", "node")
        self.run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
        self.run("openssl", "genrsa", "-out", "accounts.key")
        Path("/run/networks").mkdir()
        Path("/run/networks/pods.conf").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods"} | NETWORK))
        token = os.urandom(16).hex()
        server = {"server": f"https://{ADDRESS}", "certificate-authority": "apiserver.crt"}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        for name, text in {
            "tokens": f"{token},admin,admin,system:masters",
            "kubeconfig": json.dumps({"apiVersion": "v1", "kind": "Config"} | kubeconfig),
            "kubelet.json": json.dumps(KUBELET),
            "containerd.toml": CONTAINERD,
        }.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o600)

    def _make_images(self):
        """The application's image is also the base of cotenant's, since no registry is asked for anything."""
        build = Path(os.environ["COTENANT_BUILD"])
        self.add_to_image(("cat", "chmod", "mkdir", "mv", "nsenter", "printenv"), build / "bin/cotenant-dra")
        (self.image / "bin").symlink_to("usr/bin")
        self.run("tar", "--create", "--file=image.tar", "--directory=image", ".")
        changes = [f"--change=ENV={each}" for each in self.driver_variables]
        self.podman("import", *changes, '--change=CMD=["/usr/bin/sleep","infinity"]', "image.tar", APPLICATION)

        self.run("cpack", "--config", build / "CPackConfig.cmake", "-G", "TGZ", "-B", "packages")
        [tarball] = self.folder.glob("packages/*.tar.gz")
        self.run("tar", "--extract", "--file", tarball, "--directory=packages", "--strip-components=1")
        self.chart = self.folder / "packages/share/cotenant/kubernetes/chart"
        recipe = [f"--file={self.chart.parent}/Containerfile", f"--build-arg=BASE={APPLICATION}"]
        self.podman("build", "--pull=never", *recipe, "--tag=localhost/cotenant:1", "packages")
        self.podman("tag", "localhost/cotenant:1", "localhost/cotenant:2")
        names = [APPLICATION, "localhost/cotenant:1", "localhost/cotenant:2"]
        self.podman("save", "--multi-image-archive", "--output=images.tar", *names)
        eventually(Path("/run/containerd/containerd.sock").exists)
        self.run("ctr", "--namespace=k8s.io", "images", "import", "images.tar")
        self.run("rm", "-r", "image", "image.tar", "images.tar", "/var/lib/containers/storage/vfs")  # all is in memory

    def _start(self, *command):
        with (self.folder / f"{command[0]}.log").open("a") as log:
            self.processes[command[0]] = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start_kubelet(self):
        options = ["--config=kubelet.json", "--kubeconfig=kubeconfig", f"--node-ip={ADDRESS}"]
        label = "--node-labels=feature.node.kubernetes.io/pci-10de.present=true"
        self._start("kubelet", f"{GATES},KubeletCrashLoopBackOffMax=true", label, *options)

    def restart_containerd(self, has_cdi):
        """Returns once it has been asked about that. Containers go on meanwhile."""
        self.processes["containerd"].terminate()
        self.processes["containerd"].wait()
        settings = CONTAINERD if has_cdi else CONTAINERD.replace("enable_cdi = true", "enable_cdi = false")
        (self.folder / "containerd.toml").write_text(settings)
        self._start("containerd", "--config=containerd.toml")
        wanted = Path("/proc/sys/kernel/random/boot_id").read_text() if has_cdi else "turned off"
        eventually(lambda: wanted in Path("/var/lib/cotenant-programs/runtime_verdict").read_text())

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, text, *arguments, **options):
        (self.folder / "object.yaml").write_text(text)
        return self.kubectl("create", "--filename=object.yaml", *arguments, **options)

    def helm(self, verb, *settings):
        """Returns once the new pods are ready."""
        names = ("PATH", "LD_LIBRARY_PATH", "EMULATED_STATE", "EMULATED_GPUS")
        variables = json.dumps([{"name": name, "value": self.environment[name]} for name in names])
        given = [f"--set-json=env={variables}", *(f"--set={each}" for each in settings)]
        self.run("helm", verb, "cotenant", self.chart, "--namespace=kube-system", *given)
        for part in ("daemon", "driver"):
            # A rollout is also complete while the node has yet to appear.
            wanted = ["--namespace=kube-system", f"daemonset/cotenant-{part}"]
            eventually(lambda wanted=wanted: self.get(*wanted)["status"]["desiredNumberScheduled"] == 1)
            self.kubectl("rollout", "status", *wanted, "--timeout=120s")

    def own_pod(self, part):
        [pod] = self.get("pods", "--namespace=kube-system", f"--selector=app.kubernetes.io/name=cotenant-{part}")[
            "items"
        ]
        return pod

    def claim(self, pod, kind="cotenant", card=0, count=1, config=(), **capacity):
        """A pod is named NAMESPACE/NAME, and so are its claim and its job."""
        namespace, name = pod.split("/")
        selector = {"cel": {"expression": f"device.attributes['cotenant'].index == {card}"}}
        request = {"deviceClassName": kind, "selectors": [selector], "capacity": {"requests": capacity}}
        spec = {
            "devices": {"requests": [{"name": f"gpu{n}", "exactly": request} for n in range(count)], "config": config}
        }
        head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
        self.create(json.dumps(head | {"metadata": {"namespace": namespace, "name": name}, "spec": spec}))

    def pod(self, pod, *arguments, user=0, claim=None, restart="Never", **wishes):
        """Runs program.py, with a claim of its own unless one is named."""
        namespace, name = pod.split("/")
        if not claim:
            self.claim(pod, **wishes)
        container = {"name": "main", "image": APPLICATION, "command": ["program", name, *arguments]}
        container |= {
            "resources": {"claims": [{"name": "gpu"}]},
            "volumeMounts": [{"name": "work", "mountPath": "/work"}],
        }
        spec = {
            "containers": [container],
            "resourceClaims": [{"name": "gpu", "resourceClaimName": claim or name}],
            "volumes": [{"name": "work", "hostPath": {"path": str(self.work)}}],
            "securityContext": {"runAsUser": user},
            "restartPolicy": restart,
        }
        head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name}}
        self.create(json.dumps(head | {"spec": spec}))

    def status(self, pod):
        namespace, name = pod.split("/")
        return self.get(f"--namespace={namespace}", "pod", name)["status"]

    def has_event(self, pod, text):
        namespace, name = pod.split("/")
        events = self.get(f"--namespace={namespace}", "events", f"--field-selector=involvedObject.name={name}")["items"]
        return any(text in event["message"] for event in events)

    def finish(self, *pods, escapes=()):
        """Lets them end, which they must do unharmed and at their first try."""
        self.release(*(pod.split("/")[1] for pod in pods))
        for pod in pods:
            job = self.ended(pod)
            assert (job["state"], job["harmed"], job["escapes"]) == ("done", False, list(escapes))
            eventually(lambda pod=pod: self.status(pod)["phase"] == "Succeeded")

    def print_log(self):
        for log in (*self.folder.glob("*.log"), *Path("/var/log/pods").glob("*/*/*.log")):
            print(f"== {log}", *log.read_text().splitlines()[-12:], sep="\n", file=sys.stderr)
        print(self.kubectl("get", "pods,events", "--all-namespaces", check=False), file=sys.stderr)
