"""Times DINOv2-small's features in PyTorch, with random weights and with every advantage.

JPEGs are decoded at a reduced scale, by threads that work ahead. Nothing is hashed or stored. A GPU
runs the network compiled, as CUDA graphs.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from timing import FEATURE_SIDE, feature_parser, photo_batches
from torch import Tensor, nn
from torch.nn import functional
from torch_step import print_torch_timing

WIDTH, HEADS, DEPTH, PATCH = 384, 6, 12, 14
CPU_BATCH = 4  # faster than 1 or 10


class Block(nn.Module):
    """Its layer scales are left out, as they can be folded into the weights."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.exit = nn.Linear(WIDTH, WIDTH)
        wide, narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), wide, nn.GELU(), narrow)

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.entry(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2)
        tokens = tokens + self.exit(attended)
        return tokens + self.mlp(tokens)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, PATCH, PATCH)
        self.positions = nn.Parameter(torch.randn((FEATURE_SIDE // PATCH) ** 2 + 1, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)), nn.LayerNorm(WIDTH))

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(pixels.permute(0, 3, 1, 2) / 127.5 - 1).flatten(2).transpose(1, 2)
        return self.blocks(functional.pad(patches, (0, 0, 1, 0)) + self.positions)[:, 0]


def read(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        image.draft("RGB", (FEATURE_SIDE, FEATURE_SIDE))
        size, bilinear = (FEATURE_SIDE, FEATURE_SIDE), Image.Resampling.BILINEAR
        return np.asarray(ImageOps.pad(image.convert("RGB"), size, bilinear))


def main() -> None:
    options, on_gpu = feature_parser(__doc__).parse_args(), torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")  # TF32, as in TensorFlow
    net = Transformer().to(device).eval()
    net = torch.compile(net, mode="reduce-overhead") if on_gpu else net
    size, threads = options.batch if on_gpu else CPU_BATCH, ThreadPoolExecutor(2)
    shape = options.batch, FEATURE_SIDE, FEATURE_SIDE, 3
    random = torch.randint(256, shape, dtype=torch.uint8, device=device)
    photos = photo_batches(options.photos, options.batch) if options.photos else None

    def read_part(paths: list[Path]) -> Tensor:
        return torch.from_numpy(np.stack(list(map(read, paths)))).to(device)

    @torch.inference_mode()
    def update() -> None:
        parts = random.split(size)
        if photos and (paths := next(photos)):
            parts = threads.map(
                read_part, [paths[n : n + size] for n in range(0, len(paths), size)]
            )
        with torch.autocast(device, torch.bfloat16, enabled=options.precision == "bfloat16"):
            for part in parts:
                net(part)

    print_torch_timing(update, options.samples)


if __name__ == "__main__":
    main()
