"""Learn a low-rank weight from fewer samples than it has entries, where least squares cannot."""

import argparse

import numpy as np

import tnlang as tn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a smaller weight")
    side, count = (6, 100) if parser.parse_args().quick else (12, 400)

    # Each sample is a cube of features, and has four noisy outputs.
    net = tn.formats.tt((side, side, side, 4), rank=2)
    truth = tn.Model(net, tn.random_arrays(net, seed=1))
    rng = np.random.default_rng(0)
    X, X_new = rng.standard_normal((2, count, side, side, side))
    Y = truth.predict(X)
    Y += 0.05 * Y.std() * rng.standard_normal(Y.shape)

    model = tn.fit(tn.Samples(X, Y), net)
    dense = np.linalg.lstsq(X.reshape(count, -1), Y)[0]

    wanted = truth.predict(X_new)
    print(f"{count} samples of {side**3} features")
    for name, found in [
        ("tensor train", model.predict(X_new)),
        ("least squares", X_new.reshape(count, -1) @ dense),
    ]:
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        print(f"{name}: error {error:.3f} on new samples")


if __name__ == "__main__":
    main()
