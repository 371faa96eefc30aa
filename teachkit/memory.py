"""How much main memory this process may use: the machine's, or less under `ulimit -v` or in a container."""

from pathlib import Path

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in cgroups 2 and 1


def room() -> tuple[int, int]:
    """The bytes that this process could have if it were alone, and those that are free now."""
    total, free, *_ = psutil.virtual_memory()
    process = psutil.Process()
    used = process.memory_info()
    limits = [limit - used.rss for limit in container_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(address_space - used.vms)
    return min([total, *limits]), min([free, *limits])


def container_limits() -> list[int]:
    """The limits of this process's control group and of those above it. Docker and Slurm set them."""
    limits = []
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in LIMIT_FILES:
            group = Path(name.lstrip("/"))
            files = [GROUPS / controller / folder / LIMIT_FILES[controller] for folder in (group, *group.parents)]
            limits += [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit != "max"]
