import argparse
from pathlib import Path

import benchmarks
from benchmarks import bayes, features, forests, simulation

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
parser.add_argument("--part", choices=["forests", "survival", "bayes", "features", "simulation"])
parser.add_argument("--peers", nargs="*", default=["grf", "statspai", "econml"])
parser.add_argument("--threads", type=int, default=2)
parser.add_argument("--most-rows", type=int, default=20_000, help="skip the larger shapes")
parser.add_argument("--most-rows-python-peers", type=int, default=20_000, help="as above, for them")
parser.add_argument("--actg175", type=Path, default=Path("../shared/data/ACTG175.txt"))
parser.add_argument("--ols-replicates", type=int, default=2000, help="on the thesis; 0 skips it")
options = parser.parse_args()

if options.part in (None, "forests"):
    forests.run(options.peers, options.threads, options.most_rows, options.most_rows_python_peers)
if options.part in (None, "survival"):
    forests.run_survival(options.threads)
if options.part in (None, "bayes"):
    bayes.run(options.threads)
if options.part in (None, "features"):
    features.run(options.actg175, options.threads)
if options.part in (None, "simulation"):
    simulation.run(options.ols_replicates)
