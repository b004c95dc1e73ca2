"""PyTorch tensors among a caller's arguments, taken without importing PyTorch."""

import sys
from typing import Any

from scipy import sparse


def from_tensor(given: Any) -> Any:
    """Return a tensor's values as an array, on the CPU and with no gradient; all else as it is."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(given, torch.Tensor):
        return given
    tensor = given.detach().cpu()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()  # NumPy has no bfloat16
    if tensor.layout == torch.strided or tensor.ndim != 2:
        return tensor.to_dense().numpy()
    cells = tensor.to_sparse_coo().coalesce()
    return sparse.csr_array((cells.values().float().numpy(), cells.indices().numpy()), cells.shape)
