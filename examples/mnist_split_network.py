"""Ten-class MNIST in two processes: the host has the lower 14 rows of each image.

    python examples/mnist_split_network.py [--frozen] [--port 7000]

The guest has the upper rows, the labels and the network. The host has a linear layer with 16
outputs, which --frozen leaves at its first weights.
"""

import argparse
import subprocess
import sys

import torch

from vfl.nn import RemoteLinear, serve
from vfl_datasets.named import mnist_digits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frozen", action="store_true")
parser.add_argument("--port", type=int, default=7000)
parser.add_argument("--host", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
address = f"127.0.0.1:{options.port}"
torch.manual_seed(0)
torch.set_num_threads(1)
images, digits = (torch.tensor(each) for each in mnist_digits())


def host():
    layer = torch.nn.Linear(392, 16)
    optimizer = None if options.frozen else torch.optim.Adam(layer.parameters(), 0.02)
    serve(layer, images[:, 392:] / 255, optimizer, address, accept_column_leakage=True)


class Network(torch.nn.Module):
    def __init__(self, remote):
        super().__init__()
        self.pixels, self.own, self.remote = images[:, :392] / 255, torch.nn.Linear(392, 64), remote
        relu = torch.nn.ReLU()
        self.top = torch.nn.Sequential(torch.nn.Linear(80, 128), relu, torch.nn.Linear(128, 10))

    def forward(self, rows):
        return self.top(torch.cat([self.own(self.pixels[rows]).relu(), self.remote(rows)], dim=1))


def guest():
    # The same batches in every epoch, each with over 8 rows for every column of the host.
    batches, test = torch.randperm(60_000).chunk(19), torch.arange(60_000, 70_000)
    with RemoteLinear(address) as remote:
        network = Network(remote)
        optimizer = torch.optim.Adam(network.parameters(), 0.01)
        for epoch in range(1, 6):
            for rows in batches:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(rows), digits[rows].long()).backward()
                optimizer.step()
            with torch.no_grad():
                accuracy = (network(test).argmax(dim=1) == digits[test]).float().mean()
            print(f"epoch {epoch}: test accuracy {accuracy:.4f}", flush=True)


if options.host:
    host()
else:
    with subprocess.Popen([sys.executable, *sys.argv, "--host"]):
        guest()
