"""Random changes that make many examples of a few outlined frames."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate


def augmented(images: Tensor, masks: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Move, splice and relight a batch at random.

    ``images`` are [n, channels, height, width], to 255, and ``masks`` [n, height, width], to 1.
    """
    (count, channels, height, width), device = images.shape, images.device

    def spread(size: float, *shape: int) -> Tensor:
        return size * (2 * torch.rand((count, *shape), generator=generator, device=device) - 1)

    # A camera on a car looks every way, but pitches and rolls only a little.
    zoom = spread(0.06).exp()
    mirror = spread(1).sign()
    across = torch.stack((mirror * zoom * spread(0.2).exp(), spread(0.4), spread(0.3)), 1)
    down = torch.stack((spread(0.02), zoom, spread(0.012)), 1)
    grid = affine_grid(torch.stack((across, down), 1), list(images.shape), align_corners=False)
    both = torch.cat((images, masks[:, None]), 1)
    # Some stay as they are, since resampling blurs what the segmenter will be given sharp.
    moved = grid_sample(both, grid, padding_mode="reflection", align_corners=False)
    sharp = torch.where(mirror[:, None, None, None] > 0, both, both.flip(3))
    both = torch.where(spread(1, 1, 1, 1) > -0.5, moved, sharp)

    # Half take one side from another frame, or a few dozen would be known by their walls.
    xs = torch.linspace(-1, 1, width, device=device)
    ys = torch.linspace(-1, 1, height, device=device)[:, None]
    is_spliced = (xs + spread(1.5, 1, 1, 1) * ys > spread(1, 1, 1, 1)) & (spread(1, 1, 1, 1) > 0)
    both = torch.where(is_spliced, both.roll(1, 0), both)

    shadows = interpolate(spread(0.08, 1, 3, 5), (height, width), mode="bilinear")
    light = (shadows + spread(0.1, 1, 1, 1) + spread(0.02, channels, 1, 1)).exp()
    noise = spread(2, 1, 1, 1) * spread(1, channels, height, width)
    return (both[:, :-1] * light + spread(4, 1, 1, 1) + noise).clamp(0, 255), both[:, -1]
