import sys


def pytest_sentinel_resources():
    """A process group that is never destroyed can hang or crash the exit."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_initialized():
        return [f"the default process group ({distributed.get_backend()})"]
    return []
