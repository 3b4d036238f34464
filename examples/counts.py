"""Find the kinds of trips in counts of bicycle rides by hour, weekday and station.

A Poisson CP has nonnegative factors, so each component reads as a profile of rides.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import tnlang as tn

AXES = "hour", "weekday", "station"
WEEKDAYS = "Mon Tue Wed Thu Fri Sat Sun".split()  # noqa: SIM905


def bump(length: int, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((np.arange(length) - centre) / width) ** 2)


def simulated_rides() -> np.ndarray:
    """Commuters leave the suburbs at 8 and the centre at 17, and weekends belong to the park."""
    working = np.array([1, 1, 1, 1, 0.9, 0.1, 0.1])
    kinds = [
        (6 * bump(24, 8, 1), working, bump(40, 6, 5)),
        (5 * bump(24, 17, 1.5), working, bump(40, 20, 4)),
        (3 * bump(24, 14, 3), 1.1 - working, bump(40, 33, 3)),
    ]
    rates = sum(np.einsum("h,d,s->hds", *profiles) for profiles in kinds)
    return np.random.default_rng(0).poisson(rates)


def plot(shares: list[np.ndarray], rides: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, len(AXES))
    for panel, name, profiles in zip(panels, AXES, shares, strict=True):
        panel.plot(profiles, marker=".", label=[f"{count:.0f} rides" for count in rides])
        panel.set_xlabel(name)
    panels[0].set_ylabel("share of the component's rides")
    panels[0].legend()
    panels[1].set_xticks(range(len(WEEKDAYS)), WEEKDAYS)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="FILE", help="draw the factors, as .svg or .png")
    parser.add_argument("--quick", action="store_true", help="fit rank 3, without a search")
    options = parser.parse_args()

    counts = simulated_rides()
    learn = tn.fit if options.quick else tn.search
    model = learn(counts, tn.formats.cp(counts.shape, 3 if options.quick else 1), loss="poisson")

    factors = list(model.arrays.values())
    shares = [factor / factor.sum(axis=0) for factor in factors]
    rides = np.prod([factor.sum(axis=0) for factor in factors], axis=0)
    print(f"{counts.sum()} rides, and {np.mean(counts == 0):.0%} of the counts are zero")
    for count, hours, days, stations in zip(rides, *[s.T for s in shares], strict=True):
        print(
            f"{count:5.0f} rides: most at {hours.argmax():2}:00 and near station "
            f"{stations.argmax():2}, {days[5:].sum():4.0%} at the weekend"
        )
    if options.plot:
        plot(shares, rides, options.plot)


if __name__ == "__main__":
    main()
