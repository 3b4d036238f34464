"""Every marginal of a graphical model in the UAI format, from one gradient of log Z."""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np

import tnlang as tn
from tnlang.io.convert import convert_file


def spin_glass(side: int) -> str:
    """A square grid of spins with strong random couplings and fields, as a UAI file."""
    rng, spin = np.random.default_rng(0), np.arange(side**2).reshape(side, side)
    scopes = [(n,) for n in spin.flat]
    scopes += zip(spin[:-1].flat, spin[1:].flat, strict=True)
    scopes += zip(spin[:, :-1].flat, spin[:, 1:].flat, strict=True)
    lines = [["MARKOV"], [side**2], [2] * side**2, [len(scopes)]]
    lines += [[len(scope), *scope] for scope in scopes]
    for scope in scopes:
        energies = [0.5, -0.5] if len(scope) == 1 else [8, -8, -8, 8]
        lines.append([len(energies), *np.exp(rng.normal() * np.array(energies))])
    return "\n".join(" ".join(map(str, line)) for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="a .uai file (default: a spin glass)")
    parser.add_argument("--quick", action="store_true", help="use a smaller spin glass")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = options.model or Path(folder, "glass.uai")
        if not options.model:
            path.write_text(spin_glass(4 if options.quick else 12))
        net = tn.parse(convert_file(path))  # what `tnlang convert` does

    # Give each variable one more factor, of ones. The slope of log Z along it is the marginal.
    variables = [index.name for index in net.indices]
    probes = "".join(f"node probe[{n}]({name})\n" for n, name in enumerate(variables))
    probed = tn.parse(f"{net}\n{probes}")
    ones = {name: np.ones(shape) for name, shape in probed.inputs.items()}
    program = tn.compile(probed, effort=1)
    log_z, pullback = program.log_vjp(ones)
    marginals = pullback(1)

    print(f"log10 Z = {log_z / math.log(10):.6f}")
    for variable, probe in list(zip(variables, ones, strict=True))[:5]:
        # The slow way, with a run for each state: clamp the variable, and divide by Z.
        states = np.eye(len(ones[probe]))
        clamped = np.exp([program.log(ones | {probe: state})[1] - log_z for state in states])
        print(f"{variable}: {marginals[probe].round(6)}, clamped {clamped.round(6)}")


if __name__ == "__main__":
    main()
