"""Run the study and rewrite its page: python -m benchmarks.papers --data DIR"""

import argparse
import sys
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track
from sklearn.datasets import load_iris, load_wine

from consensa._utils.atomic import replacing
from consensa.errors import InputError

from . import confidence, corruption, datasets, page, plots, pools, tables
from .folds import split

ALL_SETS = [*datasets.REAL, *datasets.SYNTHETIC]
SYNTHETIC_ROWS = 10_000
WIDE_SETS, WIDE_ROWS = ("rbf", "waveform"), 3_000  # Boosting these two costs as much as the rest.
FROM_EXTRA = {"KNORA-U": "deskit", "KNORA-E": "deskit", "RUSBoost": "imblearn"}

console = Console(stderr=True, markup=False, highlight=False)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="NAME.parquet for each real set (else OpenML)")
    add("--cache", type=Path, default=Path(".study"), metavar="DIR", help="finished work")
    add("--out", type=Path, metavar="DIR", help="default: docs/, or the cache for a partial run")
    add("--sets", nargs="+", choices=ALL_SETS, default=ALL_SETS, metavar="NAME", help="%(choices)s")
    add("--rows", type=int, help="rows of every synthetic set; the paper has 1,000,000")
    add("--quick", action="store_true", help="a tiny trial that needs no data, java or extra")
    args = parser.parse_args()
    if args.rows is not None and args.rows < 200:
        parser.error("--rows must be at least 200, so that every fold holds every class.")
    if args.out is None:
        whole = args.sets == ALL_SETS and (args.rows or np.inf) >= SYNTHETIC_ROWS and not args.quick
        args.out = page.PAGE.parent if whole else args.cache
    return args


def steps(items, total: int, what: str):
    """A bar on a terminal, and a line in a log."""
    if not console.is_terminal:
        console.print(what)
    return track(items, what, total, console=console, disable=not console.is_terminal)


def do_et_al(args: argparse.Namespace) -> dict[str, str]:
    if args.quick:
        folds, repeats = 3, 1
        columns = [column for column in confidence.COLUMNS if column not in FROM_EXTRA]
        loaders = {"iris": load_iris, "wine": load_wine}
        sets = [datasets.Dataset(name, *load(return_X_y=True)) for name, load in loaders.items()]
    else:
        if not all(map(find_spec, FROM_EXTRA.values())):
            raise InputError('The baselines need the study extra: pip install ".[study]"')
        folds, repeats, columns = 10, 3, confidence.COLUMNS
        rows = {name: WIDE_ROWS if name in WIDE_SETS else SYNTHETIC_ROWS for name in args.sets}
        sets = [
            datasets.load(name, args.data, args.cache, args.rows or rows[name]) for name in rows
        ]

    errors, by_batch, curves = {}, {}, {}
    for data in sets:
        names, found = [*columns, confidence.FIVE_EPOCHS], []
        for fold in steps(split(data, args.cache, folds, repeats), folds * repeats, data.name):
            found.append([confidence.column_error(name, fold) for name in names])
            if fold.number == 0:
                by_batch[data.name] = np.array(confidence.batch_errors(fold))
                curves[data.name] = confidence.loss_curves(fold)
        errors[data.name] = dict(zip(names, np.transpose(found), strict=True))

    pictures = {
        "batch-size": plots.batch_size(by_batch),
        "epochs": plots.epochs(errors),
        "convergence": plots.convergence(dict(islice(curves.items(), len(datasets.REAL)))),
        "counterexample": plots.counterexample(),
    }
    for name, figure in pictures.items():
        plots.save(figure, args.out / "papers" / f"{name}.png")
    with replacing(args.out / "papers" / "variances.csv") as draft:
        draft.write_text(tables.variances(errors, columns), "utf-8")
    libraries = ["consensa", "scikit-learn"]
    libraries += [] if args.quick else ["deskit", "imbalanced-learn"]
    return {
        "run": f"Stratified {folds}-fold cross-validation, {repeats} times. Run with "
        f"{', '.join(f'{name} {version(name)}' for name in libraries)}.",
        "claims": tables.claims(errors, columns),
        "errors": tables.mean_errors(errors, columns, {data.name: len(data.y) for data in sets}),
        "standings": tables.standings(errors, columns, folds),
        "published": tables.beside_published(errors, columns),
    }


def kim_et_al(args: argparse.Namespace) -> dict[str, str]:
    problems, size, seeds = ["Diabetes"], 10, 1
    if not args.quick:
        problems, size, seeds = list(pools.PROBLEMS), 20, 5
    curves = {fault: {} for fault in pools.FAULTS}
    panels = list(product(pools.POOLS, problems))
    for pool, problem in steps(panels, len(panels), "corrupted members"):
        runs = [corruption.run(problem, pool, size, seed, args.cache) for seed in range(seeds)]
        for fault, methods in runs[0].items():
            curves[fault][pool, problem] = {
                method: np.mean([run[fault][method] for run in runs], axis=0) for method in methods
            }
    for fault, found in curves.items():
        plots.save(plots.corruption(found), args.out / "papers" / f"{fault.replace('_', '-')}.png")
    return {
        "pools": f"Each pool has {size} members, and each point is the mean of {seeds} seeds.",
        "breakdown": tables.breakdown(curves),
    }


def main() -> None:
    args = parse()
    try:
        blocks = do_et_al(args) | kim_et_al(args)
        print(f"{blocks['claims']}\n\nWrote {page.write(blocks, args.out)}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes from here.")


if __name__ == "__main__":
    main()
