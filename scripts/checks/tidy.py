"""Run clang-tidy on every C++ file of the build: python scripts/checks/tidy.py

Parsing libtorch's headers is nearly all of the cost, so the files that share compiler flags also
share a precompiled header of the libraries that they include.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "tidy"
LIBRARY_INCLUDE = re.compile(r"^#include <.*>", re.MULTILINE)
OWN_INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)


def flags_of(command: str) -> tuple[str, ...]:
    """The compiler, and the flags that decide what the code means."""
    compiler, *words = (word for word in shlex.split(command) if word != "ccache")
    flags = [word for word in words if word.startswith(("-D", "-I", "-std"))]
    flags += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
    sysroot = subprocess.check_output([compiler, "-print-sysroot"], text=True).strip()
    library = subprocess.check_output([compiler, "-print-libgcc-file-name"], text=True).strip()
    return (f"--sysroot={sysroot}", f"--gcc-install-dir={Path(library).parent}", "-w", *flags)


def library_includes(path: Path, seen: set[Path]) -> set[str]:
    if path in seen or not path.exists():
        return set()
    seen.add(path)
    text = path.read_text()
    nested = (library_includes(ROOT / name, seen) for name in OWN_INCLUDE.findall(text))
    return set(LIBRARY_INCLUDE.findall(text)).union(*nested)


def precompile(number: int, flags: tuple[str, ...], sources: list[Path]) -> tuple[str, ...]:
    if len(sources) < 4:
        return flags
    header, seen = WORK / f"libraries{number}.h", set[Path]()
    lines = set().union(*(library_includes(source, seen) for source in sources))
    header.write_text("\n".join(sorted(lines)) + "\n")
    command = ["clang-22", *flags, "-fpch-instantiate-templates", "-xc++-header", str(header)]
    subprocess.run([*command, "-o", f"{header}.pch"], check=True)
    return (*flags, "-include-pch", f"{header}.pch")


def tidy(source: Path, flags: tuple[str, ...]) -> bool:
    command = ["clang-tidy", "--quiet", str(source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    WORK.mkdir(exist_ok=True)
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for entry in json.loads((ROOT / "build" / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.parent.name == "Unity" or not source.is_relative_to(ROOT / "build"):
            groups[flags_of(entry["command"])].append(source)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        flags = pool.map(precompile, range(len(groups)), groups, groups.values())
        jobs = [
            (source, each)
            for each, sources in zip(flags, groups.values(), strict=True)
            for source in sources
        ]
        passed = list(pool.map(lambda job: tidy(*job), jobs))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} units are clean")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
