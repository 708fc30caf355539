"""Removes each barrier and fence of the kernels in fixtures/mutation in turn, and scores consan's findings and hints.

A mutant is found if the run exits 89. A hint is right if the kernel, with the hint's statements put where it says and
compiled again, runs to its end, has no error between the same lines, and has none that it did not have before.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures" / "mutation"
# `__threadfence_block` is not among them: it leaves no instruction on CDNA, and the model does not demand it.
SYNCHRONISATION = re.compile(r"\s*(__syncthreads|__threadfence|grid\.sync)\(\);")
FOUND_TARGET, CURED_TARGET = 0.95, 0.90
CLEAN, RACE = 0, 89
SECONDS = "60"

# The lines of a kernel, counted in its own file, in the frames of each access.
Race = frozenset[tuple[int, ...]]


@dataclass(frozen=True)
class Line:
    """A line that a hint added has the number zero."""

    number: int
    text: str


@dataclass(frozen=True)
class Cure:
    statement: str
    number: int
    is_before: bool


@dataclass(frozen=True)
class Hint:
    text: str
    cures: tuple[Cure, ...]


@dataclass
class Variant:
    """A kernel's source, and what its run gave."""

    label: str
    lines: list[Line]
    status: int = -1
    has_finished: bool = False
    errors: dict[Race, Hint] = field(default_factory=dict)

    def without(self, line: Line) -> "Variant":
        label = f"{self.label} without line {line.number}, {line.text.strip()}"
        return Variant(label, [other for other in self.lines if other != line])

    def with_cures(self, cures: tuple[Cure, ...]) -> "Variant":
        lines: list[Line] = []
        for line in self.lines:
            own = [cure for cure in cures if cure.number == line.number]
            lines += [Line(0, cure.statement) for cure in own if cure.is_before]
            lines += [line, *(Line(0, cure.statement) for cure in own if not cure.is_before)]
        return Variant(self.label, lines)


def read_kernels() -> list[Variant]:
    kernels: list[Variant] = []
    for path in sorted(FIXTURES.glob("*.hip")):
        lines: list[Line] = []
        for number, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if heading := re.match(r"// kernel (\w+):", text):
                lines = []
                kernels.append(Variant(heading[1], lines))
            lines.append(Line(number, text))
    return kernels


def run_all(variants: list[Variant], options: argparse.Namespace, program: Path) -> None:
    """Compiles all of them into one program, and runs each."""
    lines = [Line(0, '#include "harness.h"')]
    for index, variant in enumerate(variants):
        lines += [Line(0, f'namespace v{index} {{ constexpr char NAME[] = "{index}";'), *variant.lines, Line(0, "}")]
    source = program.with_suffix(".hip")
    source.write_text("".join(f"{line.text}\n" for line in lines), encoding="utf-8")
    flags = ["-std=c++17", "-g", f"-O{options.level}", f"--offload-arch={options.target}", f"-I{FIXTURES}"]
    subprocess.run([os.environ["HIPCC"], source, *flags, "-o", program], check=True)

    def own_number(place: dict[str, Any]) -> int:
        return lines[place["line"] - 1].number if place["file"] == str(source) and place["line"] else 0

    def run(index: int) -> None:
        variant, report_path = variants[index], program.with_suffix(f".{index}.json")
        consan = [options.consan, "run", "--sim", options.target, "--memory", "lds,global", "--json", report_path]
        command = ["timeout", SECONDS, *consan, "-o", program.with_suffix(f".{index}.trace"), "--", program, str(index)]
        subprocess.run(command, capture_output=True, check=False)
        report = json.loads(report_path.read_text(encoding="utf-8"))
        variant.status, variant.has_finished = report["exit_status"], report["program_status"] in (0, 1)
        for error in (finding for finding in report["findings"] if finding["severity"] == "error"):
            race = frozenset(tuple(filter(None, map(own_number, access["frames"]))) for access in error["accesses"])
            whole_lines = (cure for cure in error["cures"] if cure["column"] is None)
            cures = tuple(Cure(cure["insert"], own_number(cure), cure["position"] == "before") for cure in whole_lines)
            # Of the compiler's copies, the text report shows the first.
            variant.errors.setdefault(race, Hint(error["hint"], cures))

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run, range(len(variants))))


def score(options: argparse.Namespace, folder: Path) -> bool:
    kernels = [kernel for kernel in read_kernels() if re.search(options.only, kernel.label)]
    mutants = [
        kernel.without(line) for kernel in kernels for line in kernel.lines if SYNCHRONISATION.fullmatch(line.text)
    ]
    run_all(kernels + mutants, options, folder / "mutants")
    unclean = [kernel for kernel in kernels if kernel.status != CLEAN]
    missed = [mutant for mutant in mutants if mutant.status != RACE]

    hints = [(index, race, hint) for index, mutant in enumerate(mutants) for race, hint in mutant.errors.items()]
    mended = {(index, hint.cures): mutants[index].with_cures(hint.cures) for index, _, hint in hints if hint.cures}
    run_all(list(mended.values()), options, folder / "mended")
    faults: list[str] = []
    for index, race, hint in hints:
        mutant, after = mutants[index], mended.get((index, hint.cures))
        if after is None:
            faults.append(f"no place: {mutant.label}: {hint.text}")
        elif not after.has_finished or race in after.errors or not after.errors.keys() <= mutant.errors.keys():
            faults.append(f"wrong place: {mutant.label}: {hint.cures} exits {after.status}: {hint.text}")
    restored = {index for (index, _), after in mended.items() if after.status == CLEAN}

    for kernel in unclean:
        print(f"not clean: {kernel.label} exits {kernel.status}: {[hint.text for hint in kernel.errors.values()]}")
    for mutant in missed:
        print(f"missed: {mutant.label} exits {mutant.status}")
    print(*faults, sep="\n")
    found, cured = len(mutants) - len(missed), len(hints) - len(faults)
    print(f"{options.target} at -O{options.level}: {len(kernels) - len(unclean)} of {len(kernels)} kernels are clean")
    print(f"{found} of {len(mutants)} mutants are found, and one hint makes {len(restored)} of them clean and right")
    print(f"{cured} of {len(hints)} hints name a place that cures their race")
    return not unclean and found >= FOUND_TARGET * len(mutants) and cured >= CURED_TARGET * len(hints)


def main() -> None:
    parser = argparse.ArgumentParser(prog="just mutate", description=__doc__)
    parser.add_argument("consan", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--target", default="gfx942")
    parser.add_argument("--level", default="2", help="what follows -O")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the kernels whose names match")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the sources, traces and reports here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        sys.exit(0 if score(options, folder) else 1)


if __name__ == "__main__":
    main()
