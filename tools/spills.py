"""Fails if a hot loop of the tiles keeps a vector on the stack. Run it as `tools/check spills`.

A spill changes no result, so no test sees one, and it can cost a tile a third of its speed.
The arguments name the instruction sets to check; without any, all are checked.
"""

from __future__ import annotations

import ast
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SIMD = ROOT / "fastrp_ext" / "simd"
TABLE_PICK = r"^vperm(ps|d) "  # where x86 has it, `sign_gram` looks its sums up in registers


class Architecture(NamedTuple):
    """The tools for one family of CPUs, and patterns for its assembly."""

    sets: tuple[str, ...]
    compilers: tuple[str, ...]
    objdump: str
    jump: str  # captures the target
    dead_end: str  # control never reaches the next instruction
    vector: str  # a vector register
    stack_slot: str  # a fixed place on the stack; an array there would be indexed
    sets_frame: str  # makes another register point into the stack,
    frame_slot: str  # after which this is a stack slot too
    multiply: str
    add: str
    integer_multiply: str


X86 = Architecture(
    sets=("baseline", "avx2", "avxvnni", "avx512", "avx512vnni"),
    compilers=("gcc", "clang"),
    objdump="objdump",
    jump=r"^j\w+ +([0-9a-f]+) <",
    dead_end=r"^(jmp|ret)",
    vector=r"%[xyz]mm",
    stack_slot=r"\(%rsp\)",
    sets_frame=r"^mov +%rsp,%rbp",
    frame_slot=r"\(%rbp\)",
    multiply=r"^(vfmadd\d+|mul)p[sd]",
    add=r"^v?(add|sub)p[sd]",
    integer_multiply=r"\b(v?pmaddwd|vpmaddubsw|vpdpbusd|vpdpwssd)",
)
ARM = Architecture(
    sets=("baseline", "neondot"),
    compilers=("aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"),
    objdump="aarch64-linux-gnu-objdump",
    jump=r"^(?:b|b\.\w+|[ct]bn?z)\s.*?\b([0-9a-f]+) <",
    dead_end=r"^(b|ret)(\s|$)",
    vector=r"\b[qv]\d+\b",
    stack_slot=r"\[sp(, #\S+)?\]",
    sets_frame=r"^(mov|add)\s+x29, sp",
    frame_slot=r"\[x29(, #\S+)?\]",
    multiply=r"^fmla",
    add=r"^f(add|sub)\s+v",
    integer_multiply=r"^(smull|sdot)",
)


class Tile(NamedTuple):
    """A function, whose hot loops are the innermost ones that do its `work`."""

    name: str
    work: str  # a pattern for the instruction
    least: int  # times that its main loop has that instruction, however it is unrolled


class Instruction(NamedTuple):
    address: int
    text: str


def expected_tiles(architecture: Architecture, source: Path) -> Iterator[Tile]:
    """Yield the tiles that an instruction set's file compiles, sized by its settings."""
    settings = dict(re.findall(r"^#define (\w+) (\w+)", source.read_text(), re.MULTILINE))
    for code in ("pairs", "bytes"):  # each query has at least four vectors of sums
        sums = 4 * int(settings["SCREEN_QUERIES"])
        yield Tile(f"screen_{code}_shared", architecture.integer_multiply, least=sums)
        if settings["SCREEN_QUERIES"] != "1":
            yield Tile(f"screen_{code}_lone", architecture.integer_multiply, least=4)
    yield Tile("screen_one", architecture.integer_multiply, least=4)
    if "TILES" not in settings:
        return
    for real in ("f32", "f64"):
        for name in ("product", "difference", "shallow", "span"):
            yield Tile(f"{name}_{real}", architecture.multiply, least=2 * int(settings["HEIGHT"]))
        yield Tile(f"dots_{real}", architecture.multiply, least=13)  # MOST_DOTS, and the squares
        yield Tile(f"combine_{real}", architecture.multiply, least=8)
        yield Tile(f"sign_gram_{real}", f"{architecture.multiply}|{TABLE_PICK}", least=8)
        yield Tile(f"lookup_panel_{real}", architecture.add, least=7)  # one for each table


def _build_flags() -> list[str]:
    """Return Python's flags and then setup.py's, as setuptools passes them."""
    names: dict[str, Any] = {}
    for statement in ast.parse((ROOT / "setup.py").read_text()).body:
        if ast.unparse(statement).startswith("FLAGS"):
            exec(ast.unparse(statement), names)
    return shlex.split(" ".join(sysconfig.get_config_vars("CFLAGS", "CCSHARED"))) + names["FLAGS"]


FLAGS = _build_flags()  # here, since threads may not start sysconfig


def disassemble(compiler: str, objdump: str, source: Path) -> dict[str, list[Instruction]]:
    """Compile a file, and return the instructions of each function."""
    with tempfile.TemporaryDirectory() as folder:
        compiled = f"{folder}/tiles.o"
        command = [*compiler.split(), *FLAGS, "-w", "-c", str(source), "-o", compiled]
        subprocess.run(command, check=True)
        listing = subprocess.check_output(
            [objdump, "-d", "--no-show-raw-insn", compiled], text=True
        )
    functions: dict[str, list[Instruction]] = {}
    for line in listing.splitlines():
        if start := re.fullmatch(r"[0-9a-f]+ <(\w+).*>:", line):
            code = functions.setdefault(start[1], [])
        elif instruction := re.fullmatch(r" *([0-9a-f]+):\t(.*)", line):
            code.append(Instruction(int(instruction[1], 16), instruction[2]))
    return functions


def matching(pattern: str, code: list[Instruction]) -> list[Instruction]:
    return [instruction for instruction in code if re.search(pattern, instruction.text)]


def innermost_loops(architecture: Architecture, code: list[Instruction]) -> list[list[Instruction]]:
    """Return each run of code that leads, with no other loop, to a jump back to its start."""
    loops, first = [], 0
    for at, (address, text) in enumerate(code):
        jump = re.search(architecture.jump, text)
        target = int(jump[1], 16) if jump else address
        if code[first].address <= target < address:
            loops.append([each for each in code[first : at + 1] if each.address >= target])
            first = at + 1
        elif re.search(architecture.dead_end, text):
            first = at + 1
        if first == len(code):
            break
    return loops


def faults(architecture: Architecture, tile: Tile, code: list[Instruction]) -> Iterator[str]:
    """Describe each hot loop that spills, and say if the main one is missing."""
    slot = architecture.stack_slot
    if matching(architecture.sets_frame, code):
        slot += "|" + architecture.frame_slot
    loops = innermost_loops(architecture, code)
    # A lone product is the leftover column of a ragged tile, in the loop over its rows.
    loops = [loop for loop in loops if len(matching(tile.work, loop)) > 1]
    if not any(len(matching(tile.work, loop)) >= tile.least for loop in loops):
        yield f"{tile.name}: found no loop with {tile.least} of {tile.work}"
    for loop in loops:
        if spills := matching(slot, matching(architecture.vector, loop)):
            yield (
                f"{tile.name}: the loop at {loop[0].address:x} has a vector on the stack in "
                f"{len(spills)} of {len(loop)} instructions, such as {spills[0].text}"
            )


def check(architecture: Architecture, compiler: str, name: str) -> bool:
    """Report on one instruction set from one compiler, and say whether it passed."""
    source = SIMD / f"{name}.c"
    functions = disassemble(compiler, architecture.objdump, source)
    found = [
        fault
        for tile in expected_tiles(architecture, source)
        for fault in faults(architecture, tile, functions.get(tile.name, []))
    ]
    print("\n  ".join([f"{name}, {compiler}: {'FAILED' if found else 'ok'}", *found]), flush=True)
    return not found


def main(chosen: list[str]) -> None:
    if unknown := set(chosen) - {*X86.sets, *ARM.sets}:
        sys.exit(f"There is no instruction set {min(unknown)}; see the .c files in {SIMD}.")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [
            pool.submit(check, architecture, compiler, name)
            for architecture in (X86, ARM)
            for name in architecture.sets
            for compiler in architecture.compilers
            if name in chosen or not chosen
        ]
    if not all(done.result() for done in checks):
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
