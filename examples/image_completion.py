"""Fill in a photograph of which four pixels in five are missing."""

import argparse

import numpy as np
import skimage.data

import tnlang as tn

# Factoring the rows and columns lets each term repeat a small patch over a coarse grid.
SPEC = """
dim side = 16
rank R = 60
leg y[1..2], x[1..2] : side
hyperedge r : R
for n in 1..2 { node Y[n](y[n], r); node X[n](x[n], r) }
output (y[1..2]), (x[1..2])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a 64 x 64 image")
    parser.add_argument("--output", help="write the image, its kept pixels and the result here")
    options = parser.parse_args()

    side, rank = (8, 12) if options.quick else (16, 60)
    block = 512 // side**2
    image = skimage.data.camera().reshape(side**2, block, side**2, block).mean((1, 3))
    hidden = np.random.default_rng(0).random(image.shape) < 0.8

    net = tn.parse(SPEC, side=side, R=rank)
    model = tn.fit(np.ma.array(image, mask=hidden), net, smooth=(0, 1), restarts=0)

    filled = np.where(hidden, model.to_dense(), image)
    error = np.linalg.norm(filled - image) / np.linalg.norm(image[hidden])
    print(f"{model.network.num_parameters} parameters from {np.sum(~hidden)} pixels")
    print(f"error on the missing pixels: {error:.3f}, estimated as {model.validation_error:.3f}")
    if options.output:
        import PIL.Image

        strip = np.hstack([image, image * ~hidden, filled]).clip(0, 255)
        PIL.Image.fromarray(strip.astype(np.uint8)).save(options.output)


if __name__ == "__main__":
    main()
