"""SATNet's sudoku boards, from one-hot tensors of shape (boards, 9, 9, 9) to lines of digits."""

import numpy as np
import torch
from boards import Boards, write_boards
from copies import compress


def make(data, features, labels):
    one_hot = (torch.load(file, map_location="cpu", weights_only=True).numpy() for file in (features, labels))
    plain = data / "sudoku/satnet_10000.txt"
    write_boards(plain, Boards(*(grids.astype(int) @ np.arange(1, 10) for grids in one_hot)))
    compress(plain, data / "sudoku/satnet_10000.txt.gz")
    plain.unlink()
