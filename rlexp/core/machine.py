"""What this process may use."""

import psutil


def usable_cores() -> int:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # not on macOS
        return len(process.cpu_affinity())
    return psutil.cpu_count() or 1


def available_memory() -> int:
    return psutil.virtual_memory().available
