"""A submanifold U-Net that finds the level surfaces of a room, checked against dense PyTorch.

A scan has no labels, so they are computed: a voxel is level if the plane through its neighbours is.
The network sees occupancy alone, learns on one half of the room and is tested on the other.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import scipy.spatial
import torch

import sparsa
import sparsa.torch as layers

NEIGHBOURS = 20  # voxels that a plane is fitted to
CROP = 16  # the side of the cube that is also convolved densely


def generated_room(points: int = 4000) -> np.ndarray:
    """Points on the faces of a room and of two boxes in it, in metres."""
    rng = np.random.default_rng(0)
    boxes = [((0, 0, 0), (4, 3, 2)), ((0.5, 0.5, 0), (1, 1, 0.8)), ((2.5, 1.5, 0), (1, 0.7, 1.2))]
    faces = []
    for corner, sides in boxes:
        for axis in range(3):
            face = rng.random((points, 3))
            face[:, axis] = face[:, axis].round()
            faces.append(corner + face * sides)
    return np.concatenate(faces) + rng.normal(0, 0.005, (9 * points, 3))


def voxelise(xyz: np.ndarray, size: float) -> sparsa.SparseTensor:
    """A tensor shaped (1, x, y, z, 1) that is 1 in each voxel that holds a point."""
    if xyz.ndim != 2 or xyz.shape[1] != 3:
        raise ValueError(f"xyz has shape {xyz.shape}, but it must be (points, 3)")
    cells = np.floor(xyz / size).T
    pattern = sparsa.Pattern([np.zeros(len(xyz), int), *(cells - cells.min(1, keepdims=True))])
    if pattern.nnz < NEIGHBOURS:
        raise ValueError(f"{pattern.nnz} voxels are too few; choose a smaller --voxel")
    return sparsa.SparseTensor(pattern, torch.ones(pattern.nnz, 1))


def is_level(centres: np.ndarray) -> np.ndarray:
    """Whether the normal at each point is within 45 degrees of the vertical."""
    near = centres[scipy.spatial.KDTree(centres).query(centres, NEIGHBOURS)[1]]
    near = near - near.mean(axis=1, keepdims=True)
    return np.linalg.eigh(near.mT @ near).eigenvectors[:, 2, 0] ** 2 > 0.5


def block(channels: int, out_channels: int) -> torch.nn.Sequential:
    """A convolution that keeps the sites, with its normalisation and activation."""
    conv = layers.SubmanifoldConv3d(channels, out_channels, 3, bias=False)
    return torch.nn.Sequential(conv, layers.BatchNorm(out_channels), layers.ReLU())


class UNet(torch.nn.Module):
    """Two resolutions, joined by a skip connection."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.fine = torch.nn.Sequential(block(1, width), block(width, width))
        self.down = layers.Conv3d(width, 2 * width, 3, stride=2, padding=1)
        self.coarse = block(2 * width, 2 * width)
        self.up = layers.ConvTranspose3d(2 * width, width, 3, stride=2, padding=1)
        self.head = torch.nn.Sequential(
            block(width, width), layers.OnValues(torch.nn.Linear(width, 2))
        )

    def forward(self, x: sparsa.SparseTensor) -> torch.Tensor:
        """Two logits for each voxel."""
        x = self.fine(x)
        return self.head(x + self.up(self.coarse(self.down(x)), sites=x)).values


def matches_dense(network: UNet, voxels: sparsa.SparseTensor) -> bool:
    """Whether the last trained convolution gives PyTorch's dense answer on a part of the room."""
    start = voxels.coords[1:, voxels.nnz // 2].tolist()
    crop = network.fine(voxels)[:, *(slice(n, n + CROP) for n in start)]
    conv = network.get_submodule("head.0.0")
    weight = network.get_parameter("head.0.0.weight")
    full = torch.nn.functional.conv3d(crop.to_dense().movedim(-1, 1), weight, padding=1)
    expected = full.movedim(1, -1)[tuple(torch.tensor(crop.coords))]
    return torch.allclose(conv(crop).values, expected, atol=1e-4)


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?", type=Path, help="an .npz file with points under 'xyz'")
    parser.add_argument("--voxel", type=float, default=0.05, help="the side of a voxel")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    if not options.voxel > 0 or options.steps < 1:
        parser.error("--voxel and --steps must be positive")
    try:
        xyz = np.load(options.scan)["xyz"] if options.scan else generated_room()
        voxels = voxelise(xyz, options.voxel)
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"submanifold_network: {error}")
    print(f"{len(xyz):,} points in {voxels.nnz:,} voxels of a grid of {voxels.shape[1:-1]}")

    labels = torch.tensor(is_level(voxels.coords[1:].T.astype(float))).long()
    half = voxels.nnz // 2  # voxels lie in order of x
    torch.manual_seed(0)
    network = UNet()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    times = []
    for _ in range(options.steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(voxels)[:half], labels[:half])
        loss.backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    print(f"Loss {loss.item():.3f} after {len(times)} steps of {np.median(times) * 1e3:.0f} ms")

    with torch.no_grad():
        right = (network.eval()(voxels).argmax(1) == labels)[half:].float().mean()
        guess = labels[half:].bincount().max() / len(labels[half:])
        print(f"Accuracy on the other half: {right:.1%}; its commoner class is {guess:.1%}")
        if not matches_dense(network, voxels):
            sys.exit("submanifold_network: sparsa and PyTorch's dense convolution disagree")
    print("The result matches PyTorch's dense convolution.")


if __name__ == "__main__":
    main()
