"""Convert and run other tools' public files through the command; check the values and times.

    python -m benchmarks.real_files FOLDER

FOLDER holds uai/ (from github.com/dechterlab/uai-competitions), cytnx/ (github.com/Cytnx-dev/Cytnx)
and cotengra/ (github.com/jcmgray/cotengra), with the files named below.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import numpy as np

import tnlang as tn
from tnlang.memory import format_bytes, format_count

# The competition's published log10 Z, as text, since the digits given set the tolerance.
UAI = {
    "CSP_12": "16.4536",
    "DBN_11": "58.5307",
    "Grids_12": "303.086",
    "Grids_13": "333.321",
    "Pedigree_11": "-17.2155",
    "Promedus_24": "-5.86181",
}
# Every entry of the result, with all-ones arrays and every size 2.
CYTNX = {"L_AMAH": 32, "R_AMAH": 32, "testNet": 32, "ctm": 4096, "example": 8, "projector": 128}
# log10 of the result, with all-ones arrays.
COTENGRA = {"mps_mpo_L100_chi64_D5": "378.6957", "rtree_100_a": "99.0000"}
TOO_LARGE_TO_RUN = [
    "peps_cluster_r2_D10_a",
    "rand_50_5_a",
    "randreg_200_3_a",
    "sycamore_n53_m20_s0_e0_pABCDCDAB",
]
SECONDS_TO_RUN, SECONDS_TO_PLAN = 10, 60


def tnlang(*words, check=True):
    command = [sys.executable, "-m", "tnlang", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    return done


def logarithm(expected, *words):
    value = float(tnlang("run", "--log10", *words).stdout)
    half_a_digit = 0.5 * 10.0 ** Decimal(expected).as_tuple().exponent
    return abs(value - float(expected)) <= half_a_digit, f"{value:.6f} (expected {expected})"


def all_ones(spec, **overrides):
    inputs = tn.load(spec, **overrides).inputs
    np.savez(spec.with_suffix(".npz"), **{name: np.ones(shape) for name, shape in inputs.items()})
    return spec.with_suffix(".npz")


def check_uai(file, spec):
    tnlang("convert", file, "--evidence", f"{file}.evid", "-o", spec)
    return logarithm(UAI[file.stem], spec)


def check_cytnx(file, spec):
    tnlang("convert", file, "-o", spec)
    tnlang("run", spec, "--arrays", all_ones(spec, d=2), "-o", spec.with_suffix(".npy"))
    entries = np.unique(np.load(spec.with_suffix(".npy"))).tolist()
    return entries == [CYTNX[file.stem]], f"{entries} (expected {CYTNX[file.stem]})"


def check_cotengra(file, spec):
    tnlang("convert", file, "-o", spec)
    return logarithm(COTENGRA[file.stem], spec, "--arrays", all_ones(spec))


def check_plan(file, spec):
    tnlang("convert", file, "-o", spec)
    done = tnlang("info", spec, "--json", check=False)
    if done.returncode:
        return done.stderr.startswith("error: ") and "memory" in done.stderr, done.stderr.strip()
    plan = json.loads(done.stdout)
    flops, peak = format_count(plan["flops"]), format_bytes(plan["peak_bytes"])
    return True, f"{flops} flops, {peak}, {plan['slices']:,} slices"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="only the files whose path holds this text")
    arguments = parser.parse_args()
    cases = [
        *((f"uai/{name}.uai", check_uai, SECONDS_TO_RUN) for name in UAI),
        *((f"cytnx/{name}.net", check_cytnx, SECONDS_TO_RUN) for name in CYTNX),
        *((f"cotengra/{name}.json", check_cotengra, SECONDS_TO_RUN) for name in COTENGRA),
        *((f"cotengra/{name}.json", check_plan, SECONDS_TO_PLAN) for name in TOO_LARGE_TO_RUN),
    ]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, check, allowed in (case for case in cases if arguments.only in case[0]):
            start = time.perf_counter()
            is_right, found = check(arguments.folder / name, Path(scratch, "converted.tn"))
            seconds = time.perf_counter() - start
            verdict = "WRONG" if not is_right else "SLOW" if seconds > allowed else "ok"
            failures += verdict != "ok"
            print(f"{verdict:5} {seconds:5.1f} s  {name}: {found}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
