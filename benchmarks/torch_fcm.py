"""FCM in PyTorch, for the speed comparison. Its LSTM is written out, for the hard sigmoid."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from benchmarks.fixtures import noise_batch
from fcm_jax.lightfield.geometry import slice_indices


class TorchFCM(nn.Module):
    """The paper's size: 7x7 views of 128 px. Like ours, it encodes and projects each view once."""

    def __init__(self, classes: int = 12) -> None:
        super().__init__()
        widths = (3, 8, 16, 32, 64)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(widths[i], widths[i + 1], 5, 2, padding=2) for i in range(4)
        )
        self.gates = nn.Linear(4096, 1024)
        self.recurrent = nn.ModuleList(nn.Linear(128, 512, bias=False) for _ in range(2))
        self.reduce, self.classify = nn.Linear(1024, 256), nn.Linear(256, classes)
        self.slices = slice_indices(7).tolist()

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        x = (views.flatten(0, 1).permute(0, 3, 1, 2).float() - 128) / 64  # channels last
        for convolution in self.convolutions:
            x = functional.relu(convolution(x))
        gates = self.gates(x.permute(0, 2, 3, 1).reshape(len(views), 25, -1))
        forward, backward = gates[:, torch.tensor(self.slices)].chunk(2, -1)
        states = map(self._last_state, (forward, backward.flip(2)), self.recurrent)
        return self.classify(functional.relu(self.reduce(torch.cat([*states], -1).flatten(1))))

    @staticmethod
    def _last_state(gates: torch.Tensor, recurrent: nn.Module) -> torch.Tensor:
        memory = hidden = gates.new_zeros((len(gates), 4, 128))
        for step in gates.unbind(2):
            write, keep, candidate, show = (step + recurrent(hidden)).chunk(4, -1)
            write, keep, show = ((0.2 * gate + 0.5).clamp(0, 1) for gate in (write, keep, show))
            memory = keep * memory + write * candidate.tanh()
            hidden = show * memory.tanh()
        return hidden


def work(bfloat16: bool = False, repeats: int = 1) -> dict[str, Callable[[], object]]:
    """Training and inference on one batch that is already on the device."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True  # as JAX does by default
    model = TorchFCM().to(device, memory_format=torch.channels_last)
    views, labels = (torch.from_numpy(array).to(device) for array in noise_batch())
    adam, forward = (
        torch.optim.Adam(model.parameters()),
        torch.autocast(device, torch.bfloat16, bfloat16)(model.forward),
    )

    def train() -> float:
        for _ in range(repeats):
            adam.zero_grad()
            loss = functional.cross_entropy(forward(views), labels)
            loss.backward()
            adam.step()
        return loss.item()

    @torch.inference_mode()
    def infer() -> torch.Tensor:
        return torch.stack([forward(views) for _ in range(repeats)]).cpu()

    return {"train": train, "infer": infer}
