"""Times the same update in PyTorch, with every advantage. It runs in an environment of its own.

It has no sampling, augmentation, probe or biases before BatchNorm. Tensors are channels-last,
activations work in place and the optimiser is fused. A GPU runs the loss compiled, as CUDA graphs.
"""

from collections.abc import Callable

import torch
from timing import contender_parser, print_timing
from torch import Tensor, nn
from torch.nn import functional

URATIO, K, CLASSES = 7, 8, 10


def norm_and_activation(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width, 1e-3, 0.001), nn.LeakyReLU(0.1, inplace=True))


class Block(nn.Module):
    def __init__(self, narrow: int, wide: int, stride: int) -> None:
        super().__init__()
        self.entry, self.is_first = norm_and_activation(narrow), narrow == 16
        self.body = nn.Sequential(
            nn.Conv2d(narrow, wide, 3, stride, 1, bias=False),
            norm_and_activation(wide),
            nn.Conv2d(wide, wide, 3, 1, 1, bias=False),
        )
        changes = narrow != wide
        self.shortcut = nn.Conv2d(narrow, wide, 1, stride, bias=False) if changes else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        active = self.entry(inputs)
        return self.body(active).add_(self.shortcut(active if self.is_first else inputs))


class WideResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [16, *[32] * 4, *[64] * 4, *[128] * 4]
        blocks = [Block(*widths[n : n + 2], 2 if n in (4, 8) else 1) for n in range(12)]
        stem = nn.Conv2d(3, 16, 3, 1, 1, bias=False)
        self.trunk = nn.Sequential(stem, *blocks, norm_and_activation(128))
        self.heads = nn.Linear(128, CLASSES + 4)

    def forward(self, images: Tensor, rotation: bool = False) -> Tensor:
        features = self.trunk(images.contiguous(memory_format=torch.channels_last))
        logits = self.heads(features.mean((2, 3))).float()
        return logits[:, CLASSES:] if rotation else logits[:, :CLASSES]


def fixmatch(net: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    batch = len(labels)
    labeled, weak, strong = net(images).split([batch, batch * URATIO, batch * URATIO])
    certainty, guess = weak.detach().softmax(1).max(1)
    unlabeled = functional.cross_entropy(strong, guess, reduction="none") * (certainty >= 0)
    return functional.cross_entropy(labeled, labels) + unlabeled.mean()


def remixmatch(net: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    batch = len(labels)
    weak, strong = images[batch : 2 * batch], images[2 * batch : 3 * batch]
    with torch.no_grad():
        raw = net(weak).softmax(1)
        guess = functional.normalize((raw / raw.mean(0)) ** 2, p=1)
    targets = torch.cat([functional.one_hot(labels, CLASSES), *[guess] * (K + 1)])
    partners = torch.rand(len(images), device=images.device).argsort()
    share = torch.rand(len(images), 1, device=images.device) / 2
    mixed = images.lerp(images[partners], share[..., None, None])
    logits = torch.cat([net(part) for part in mixed.split(batch)])
    losses = functional.cross_entropy(
        logits, targets.lerp(targets[partners], share), reduction="none"
    )
    rotated = torch.cat([part.rot90(turns, (2, 3)) for turns, part in enumerate(strong.chunk(4))])
    turns = torch.arange(batch, device=images.device) * 4 // batch
    extra = functional.cross_entropy(net(strong), guess)
    extra = extra + functional.cross_entropy(net(rotated, rotation=True), turns)
    return losses[:batch].mean() + 1.5 * losses[batch:].mean() + 0.5 * extra


def print_torch_timing(update: Callable[[], object], samples: int) -> None:
    if torch.cuda.is_available():
        name, peak = torch.cuda.get_device_name(), torch.cuda.max_memory_allocated
        print_timing(update, torch.cuda.synchronize, samples, name, peak)
    else:
        print_timing(update, lambda: None, samples, "CPU")


def main() -> None:
    parser = contender_parser(__doc__)
    parser.add_argument("--algorithm", choices=("fixmatch", "remixmatch"), default="fixmatch")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    batch = options.batch
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)

    net = WideResNet().to(device, memory_format=torch.channels_last)
    weights = list(net.parameters())
    average = [each.detach().clone() for each in weights]
    if options.algorithm == "fixmatch":
        loss, count = fixmatch, batch * (1 + 2 * URATIO)
        optimizer = torch.optim.SGD(weights, 0.03, 0.9, 0, 5e-4, nesterov=True, fused=True)
    else:
        loss, count = remixmatch, batch * (2 + K)
        optimizer = torch.optim.AdamW(weights, 0.002, weight_decay=0.02, fused=True)
    loss = torch.compile(loss, mode="reduce-overhead") if on_gpu else loss
    images = torch.randn(count, 32, 32, 3, device=device).permute(0, 3, 1, 2)
    labels = torch.arange(batch, device=device) % CLASSES

    def update() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=options.precision == "bfloat16"):
            total = loss(net, images, labels)
        total.backward()
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, weights, 0.001)

    print_torch_timing(update, options.samples)


if __name__ == "__main__":
    main()
