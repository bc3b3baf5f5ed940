import pytest

from fartensor_backends.cpu.host import capacity


@pytest.mark.parametrize(
    ("files", "memory", "cores"),
    [
        ({"proc/self/cgroup": "0::/", "memory.max": "1000", "cpu.max": "50000 100000"}, 1000, 1),
        ({"proc/self/cgroup": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": "99"}, 99, None),
        ({"proc/self/cgroup": "0::/", "memory.max": "max", "cpu.max": "max 100000"}, None, None),
        (
            {
                "proc/self/cgroup": "4:memory:/outside\n2:cpu,cpuacct:/outside\n0::/",
                "memory/memory.limit_in_bytes": "2000",
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            2000,
            1,
        ),
        ({"proc/self/cgroup": "0::/a", "a/memory.max": "900", "a/memory.high": "800"}, 800, None),
        ({"proc/self/cgroup": "1:cpu:/", "cpu/cpu.cfs_quota_us": "-1"}, None, None),
    ],
)
def test_a_containers_limits_come_before_the_machines(tmp_path, files, memory, cores):
    machine = capacity.memory(tmp_path), capacity.cores(tmp_path)
    for name, text in files.items():
        file = tmp_path / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + "\n")
    assert capacity.memory(tmp_path) == (memory or machine[0])
    assert capacity.cores(tmp_path) == (cores or machine[1])
