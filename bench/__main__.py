"""python3 -m bench: the benchmarks, run from what is already built."""

import argparse
import importlib.util
import signal
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from bench import figures, report, throughput
from bench.card import Card, is_emulated
from bench.catalog import BIN, EMULATED_PAIRS, PAIRS, ROOT, WORKLOADS, Pair, programs_of, workload_of
from bench.errors import BenchError
from bench.session import Session

RESULTS = ROOT / "bench" / "results" / "throughput.json"
WINDOW_S = 1.0
DEMO_PAIRS = [Pair("stencil", "backprojection"), Pair("histogram", "matmul")]


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return list(dict.fromkeys(text.split(",")))

    return parse


def seconds(text: str) -> float:
    if not 0.05 <= float(text) <= 60:
        raise argparse.ArgumentTypeError("give a number of seconds from 0.05 to 60")
    return float(text)


def runnable_pairs() -> tuple[Pair, ...]:
    return EMULATED_PAIRS if is_emulated() else PAIRS


def runnable_programs() -> list[str]:
    return [name for name, workload in WORKLOADS.items() if workload.native or not is_emulated()]


def current_commit() -> str:
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(git, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def open_card(index: int) -> Card:
    if not (BIN / "cotenant-workload").exists():
        raise BenchError("nothing is built; use scripts/bench or scripts/demo, which build first")
    return Card(index)


def require_pytorch(session: Session) -> None:
    programs = programs_of(session.pairs) if session.parts & {*throughput.PAIR_PARTS, "daemon"} else []
    programs += session.programs if session.parts - {*throughput.PAIR_PARTS, "daemon"} else []
    if all(WORKLOADS[workload_of(program)].native for program in programs):
        return
    for package in ("torch", "torchvision"):
        if not importlib.util.find_spec(package):
            raise BenchError(f"python3 lacks {package}; install it, or name native --pairs and --programs")


def run_throughput(options: argparse.Namespace) -> bool:
    wanted = options.pairs or [pair.name for pair in runnable_pairs()]
    filtered = options.pairs or options.programs or options.parts or options.window != WINDOW_S
    draft = RESULTS.with_suffix(".emulated.json" if is_emulated() else ".partial.json")
    session = Session(
        card=open_card(options.gpu),
        pairs=[pair for pair in runnable_pairs() if pair.name in wanted or (pair.headline and "headline" in wanted)],
        programs=options.programs or runnable_programs(),
        parts=set(options.parts or throughput.PARTS),
        window_s=options.window,
        commit=options.commit or current_commit(),
        output=options.output or draft,
    )
    require_pytorch(session)
    session.save()  # so that an unwritable path fails before anything is measured
    throughput.run(session)
    if not (options.output or filtered or is_emulated() or session.failures):
        session.output = draft.replace(RESULTS)
    tables = (report.pairs_table(session.rows), report.figures_table(figures.compute(session.rows)))
    print("", *filter(None, tables), sep="\n")
    for failure in session.failures:
        print(f"FAILED {failure['what']}: {failure['error']}")
    print(f"Wrote {session.output}" + (". The figures are emulated, and say nothing about speed." * is_emulated()))
    return not session.failures


def run_demo(options: argparse.Namespace) -> bool:
    parts = {"time_slicing", "mps", "cotenant"}
    session = Session(open_card(options.gpu), DEMO_PAIRS, [], parts, options.window, quiet=True)
    print(f"Running two pairs of CUDA programs on {session.card.name}, three ways. It takes about 20 seconds.\n")
    sys.stdout.flush()
    throughput.run(session)
    print(report.pairs_table(session.rows))
    print("Each cell is the sum of the two programs' speeds, where a program alone on the card scores 1.")
    for row in figures.of_kind(session.rows, "cotenant"):
        print(f"For {row['pair']}, cotenant chose {row['sms'][0]} and {row['sms'][1]} SMs in {row['settle_s']:.1f} s.")
    if is_emulated():
        print("These figures are emulated: they show cotenant at work, not the speed of any real card.")
    return not session.failures


def run_docs(options: argparse.Namespace) -> bool:
    report.update_page(ROOT / "docs" / "benchmarks.md", options.results)
    return True


def parser() -> argparse.ArgumentParser:
    measuring = argparse.ArgumentParser(add_help=False)
    measuring.add_argument("--gpu", type=int, default=0, metavar="INDEX", help="the card, as nvidia-smi numbers it")
    measuring.add_argument("--window", type=seconds, default=WINDOW_S, metavar="SECONDS", help="of each measurement")
    top = argparse.ArgumentParser(prog="scripts/bench")
    commands = top.add_subparsers(required=True)

    suite = commands.add_parser("throughput", parents=[measuring], help="cotenant against time slicing and MPS")
    suite.set_defaults(run=run_throughput)
    for option, known, meaning in (
        ("--pairs", ["headline", *(pair.name for pair in runnable_pairs())], "run only these pairs"),
        ("--programs", runnable_programs(), "measure overheads, resizes and memory only for these"),
        ("--parts", throughput.PARTS, "make only these measurements"),
    ):
        suite.add_argument(option, type=names_among(known), metavar="A,B", help=f"{meaning}: {', '.join(known)}")
    suite.add_argument("--output", type=Path, metavar="PATH", help="where to write the results")
    suite.add_argument("--commit", help="what to record as the commit, where there is no git checkout")

    commands.add_parser("demo", parents=[measuring], help="a short comparison").set_defaults(run=run_demo)

    docs = commands.add_parser("docs", help="write the results' tables into docs/benchmarks.md")
    docs.add_argument("--results", type=Path, default=RESULTS, metavar="PATH")
    docs.set_defaults(run=run_docs)
    return top


def main() -> int:
    options = parser().parse_args()
    for fatal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(fatal, lambda number, _: sys.exit(128 + number))  # unwinds, which ends workers and daemons
    try:
        return 0 if options.run(options) else 1
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
