"""Train a hidden Markov model on sequences whose probabilities are far below the smallest float."""

import argparse

import numpy as np

import tnlang as tn

# The probability of each sequence. `seen[t]` holds that of its symbol t in each hidden state.
SPEC = """
let length = 1000
dim sequences, states
leg n : sequences
hyperedge s[1..length] : states
node start(s[1])
node moves(s[1], s[2])
for t in 2..length-1 { node again[t](s[t], s[t+1]) = moves }
for t in 1..length { node seen[t](n, s[t]) }
"""
MOVES = np.array([[0.9, 0.08, 0.02], [0.05, 0.85, 0.1], [0.1, 0.05, 0.85]])
EMITS = np.array([[0.7, 0.2, 0.05, 0.05], [0.05, 0.1, 0.8, 0.05], [0.1, 0.05, 0.05, 0.8]])


def sample(length: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Symbols of shape (length, count)."""
    state, symbols = rng.integers(len(MOVES), size=count), []
    for _ in range(length):
        symbols.append(rng.multinomial(1, EMITS[state]).argmax(1))
        state = rng.multinomial(1, MOVES[state]).argmax(1)
    return np.array(symbols)


def normalized(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use short sequences")
    length, rounds = (40, 5) if parser.parse_args().quick else (1000, 40)
    rng = np.random.default_rng(0)
    symbols = sample(length, 16, rng)
    program = tn.compile(tn.parse(SPEC, length=length), effort=rounds)

    states, kinds = EMITS.shape
    start, moves = np.full(states, 1 / states), normalized(np.eye(states) + 0.5)
    emits = normalized(rng.uniform(1, 2, (states, kinds)))
    _, best = program.log(start=start, moves=MOVES, seen=EMITS.T[symbols])
    for number in range(rounds):
        seen = emits.T[symbols]
        logs, pullback = program.log_vjp(start=start, moves=moves, seen=seen)
        if number % 5 == 0:
            print(f"round {number}: log likelihood {logs.mean():.1f} for each sequence")
        # A probability times its gradient is how often it is used, which is Baum-Welch's count.
        slopes = pullback(np.ones(len(logs)))
        visits = seen * [slopes[f"seen[{t}]"] for t in range(1, length + 1)]
        start, moves = normalized(start * slopes["start"]), normalized(moves * slopes["moves"])
        emits = normalized(np.array([visits[symbols == kind].sum(0) for kind in range(kinds)]).T)
    print(f"the true model: {best.mean():.1f}\nlearnt moves, in some order:\n{moves.round(2)}")


if __name__ == "__main__":
    main()
