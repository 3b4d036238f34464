"""Classify handwritten digits with a train that has a node for each pixel."""

import argparse
import math

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from tnlang.sklearn import TensorNetworkClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use three digits and 8 pixels")
    is_quick = parser.parse_args().quick

    X, y = load_digits(n_class=3 if is_quick else 10, return_X_y=True)
    X = X[:, 32:40] if is_quick else X
    train, test, known, wanted = train_test_split(X / 16, y, random_state=0)

    classifier = TensorNetworkClassifier(features="polynomial").fit(train, known)
    linear = LogisticRegression(C=10, max_iter=1000).fit(train, known)

    weight = classifier.model_
    print(f"the weight has {math.prod(weight.shape):.1e} entries in {weight.parameters} parameters")
    print(f"tensor train: {classifier.score(test, wanted):.1%} of new images are right")
    print(f"logistic regression: {linear.score(test, wanted):.1%}")


if __name__ == "__main__":
    main()
