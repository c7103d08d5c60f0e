"""The swap suite's options."""

import argparse

from bench.common import arguments, suites
from bench.common.card import is_emulated
from bench.common.catalog import require_packages
from bench.common.results_file import Results, Row, current_commit
from bench.swap import figures, mix, moves, steady
from bench.swap.passages import PASSAGES
from bench.swap.stage import open_stage

PARTS = {
    "round_trip": moves.out_and_back,
    "switch": moves.switches,
    "request": moves.requests,
    "turns": steady.turns,
    "resident": steady.residents,
} | {f"mix_{scheme}": mix.part(scheme) for scheme in ("cotenant", *figures.PEERS)}


def part_of(row: Row) -> str:
    if row["kind"] == "mix":
        return f"mix_{row['scheme']}"
    return str(row.get("what", "round_trip" if row["kind"] == "checkpoint" else row["kind"]))


def run(options: argparse.Namespace) -> bool:
    parts = [part for part in PARTS if part in options.parts or part.split("_")[0] in options.parts]
    if not is_emulated() and not all(part.startswith("mix") for part in parts):
        require_packages("torch", remedy="install it, or give --parts mix")
    results = Results(compute=figures.compute, output=options.output or suites.draft_path("swap"))
    if options.merge:
        results.include(options.merge, keep=lambda row: part_of(row) not in parts)
    results.head["scale"] = min(options.scale, results.head.get("scale", 1))
    outside = set(results.head.get("outside_mps", ())) - set(parts)
    if options.isolate:
        outside |= {part for part in parts if part.removeprefix("mix_") not in figures.PEERS}
    results.head["outside_mps"] = sorted(outside)
    card = suites.open_card(options.gpu)
    if parts != ["resident"] or not results.rows or is_emulated():  # those rows name their own card, and need no others
        results.measured_on(card, options.commit)
    results.save()  # so that an unwritable path fails before anything is measured

    commit = options.commit or current_commit()
    for part in parts:
        with results.attempt(part), open_stage(results, card, options.scale, options.isolate, commit) as stage:
            PARTS[part](stage)
    is_complete = results.head["scale"] == 1 and figures.compute(results.rows).keys() == figures.TARGETS.keys()
    return suites.conclude("swap", SUITE, results, is_complete)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_card_argument(parser)
    known = (*PARTS, "mix")
    parser.add_argument(
        "--parts",
        type=arguments.names_among(known),
        default=known,
        metavar="A,B",
        help=f"only these: {', '.join(known)}",
    )
    parser.add_argument("--scale", type=arguments.factor, default=1, help="shrinks the jobs' memory and length")
    parser.add_argument("--isolate", action="store_true", help="keeps cotenant's jobs out of MPS, for a first run")
    arguments.add_merge_argument(parser)
    arguments.add_output_arguments(parser)


SUITE = suites.Suite(
    summary="jobs that do not fit in GPU memory together, against the driver's checkpoint and the link",
    add_arguments=add_arguments,
    run=run,
    targets=figures.TARGETS,
    tables=figures.tables,
    passages=PASSAGES,
)
