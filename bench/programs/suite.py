"""The programs suite's options."""

import argparse

from bench.common import arguments, suites
from bench.common.card import is_emulated
from bench.common.results_file import Results
from bench.common.sharing import Cotenant, Mps
from bench.programs import figures
from bench.programs.catalog import EMULATED, PROGRAMS
from bench.programs.passages import PASSAGES
from bench.programs.runs import Run

NAME = "programs"
WINDOW_S = 0.4


def run(options: argparse.Namespace) -> bool:
    card = suites.open_card(options.gpu)
    programs = options.programs or (EMULATED if is_emulated() else list(PROGRAMS))
    results = Results(
        compute=figures.compute, output=options.output or suites.draft_path(NAME), head={"window_s": options.window}
    )
    if options.merge:
        results.include(options.merge, lambda row: row["kind"] == "program" and row["program"] not in programs)
    results.measured_on(card, options.commit)
    results.save()  # so that an unwritable path fails before anything is measured
    with Mps(card.uuid) as mps, Cotenant(card.uuid) as cotenant, Cotenant(card.uuid) as lone:
        Run(results, mps, cotenant, lone, options.window).measure_all(programs)
    return suites.conclude(NAME, SUITE, results, is_complete=len(results.rows) == len(PROGRAMS))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--programs", type=arguments.names_among(PROGRAMS), metavar="A,B", help="all by default")
    arguments.add_measuring_arguments(parser)
    arguments.add_merge_argument(parser)
    arguments.add_output_arguments(parser)
    parser.set_defaults(window=WINDOW_S)


SUITE = suites.Suite(
    summary="whether programs of many kinds keep to a share",
    add_arguments=add_arguments,
    run=run,
    targets=figures.TARGETS,
    tables=figures.tables,
    passages=PASSAGES,
)
