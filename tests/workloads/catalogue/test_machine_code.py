"""The compiler keeps the instructions that each microbenchmark claims, in the stated number."""

import math
from functools import cache
from unittest.mock import Mock

import pytest
from cuda import pathfinder

from tests.support.cuda_shim import SMALL_GPU, HostDevice
from tests.support.sass import count, disassemble
from wattsweep_core.errors import CudaUnavailableError, InputError
from wattsweep_core.specs import KernelSpec
from wattsweep_core.work import Level, Pipe
from wattsweep_workloads import registry
from wattsweep_workloads.catalogue import instantiate, resolve, source_of
from wattsweep_workloads.device import as_tuple
from wattsweep_workloads.nvrtc import compile_cubin, compile_ptx

pytestmark = pytest.mark.slow

WORKLOADS = {
    spec.name: instantiate(spec, SMALL_GPU)
    for spec in resolve([*registry.built_in(), *registry.suites()])
}
SOURCES = {name: source for name, w in WORKLOADS.items() if (source := w.source())}
MEMORY = "LD[GSL]?|ST[GSL]?|TLD"
MULTIPLY_ADDS = {"int32": "IMAD$", "fp32": "FFMA", "fp64": "DFMA"}
LOADS = {
    "shared": "LDS",
    "l1": r"LDG\.E.*\.STRONG\.SM",
    "l2": r"LDG\.E.*\.STRONG\.GPU",
    "texture": "TLD",
}


def family(*prefixes):
    return [name for name in WORKLOADS if name.startswith(prefixes)]


@pytest.fixture(scope="module", params=["sm_80", "sm_90"])
def compiled(request):
    return disassemble(SOURCES.values(), request.param)


def kernel_of(compiled, name):
    (kernel,) = compiled[SOURCES[name]].values()
    return kernel


@cache
def launched(name):
    """The threads that the workload really launches, and its kernel's last argument."""

    class Watching(HostDevice):
        def bind(self, source, kernel, grid, block, *arguments):
            self.seen = math.prod(as_tuple(grid) + as_tuple(block)), arguments[-1]

    device = Watching()
    WORKLOADS[name].build(device)
    return device.seen


def executed(compiled, name, pattern):
    """Over all threads, in a kernel whose last argument counts the passes of its loop."""
    threads, rounds = launched(name)
    return threads * int(rounds) * count(kernel_of(compiled, name).main_loop, pattern)


def test_every_kernel_compiles_and_keeps_its_values_in_registers(compiled):
    assert len(SOURCES) > 350
    for name, source in SOURCES.items():
        assert compiled[source], name
        assert not any(count(k.whole, "LDL|STL") for k in compiled[source].values()), name


def test_each_family_compiles_alone_for_the_oldest_architecture():
    for name in registry.built_in():
        if source := instantiate(KernelSpec(name), SMALL_GPU).source():
            assert compile_cubin(source, name=f"{name}.cu", arch="sm_75").startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("name", "opcode", "operations_per_thread"),
    [
        *((name, opcode, 2) for name, opcode in MULTIPLY_ADDS.items()),
        ("fp16", "HFMA2", 4),
        ("special", "MUFU", 1),
        ("tensor", r"HMMA\.16816\.F32", 2 * 16 * 8 * 16 // 32),
        # A lane is active in one turn of every `paths`, so in `rounds` of them.
        ("divergence:paths=8", "FFMA", 2),
    ],
)
def test_an_arithmetic_loop_is_its_stated_work(compiled, name, opcode, operations_per_thread):
    loop = kernel_of(compiled, name).main_loop
    stated = WORKLOADS[name].work().total_operations
    assert executed(compiled, name, opcode) * operations_per_thread == stated
    assert count(loop, opcode) >= loop.total() - (12 if "divergence" in name else 5)
    assert not count(loop, MEMORY)


def test_divergence_is_a_branch_that_reconverges_in_every_turn(compiled):
    loop = kernel_of(compiled, "divergence:paths=8").main_loop
    assert count(loop, "BRA") >= 2
    assert count(loop, "BSYNC|WARPSYNC") >= 1


def test_a_reading_loop_is_its_stated_traffic(compiled):
    sweeps = [name for name in family("cache-sweep") if name.endswith("kib=64")]
    for name in ["shared", "l1", "texture", "l2", "dram", *sweeps]:
        path, _, width = WORKLOADS[name].route
        loop = kernel_of(compiled, name).main_loop
        assert executed(compiled, name, LOADS[path]) * width == WORKLOADS[name].work().total_bytes
        assert count(loop, MEMORY) == count(loop, LOADS[path]), name
        if width > 4 and path != "texture":
            assert count(loop, rf"LD[GS].*\.{8 * width}") == count(loop, MEMORY), name


@pytest.mark.parametrize(
    ("name", "opcode", "width"), [("constant", r"LDC\.64", 8), ("bank-conflicts:ways=4", "LDS$", 4)]
)
def test_other_loads_are_their_stated_traffic(compiled, name, opcode, width):
    assert executed(compiled, name, opcode) * width == WORKLOADS[name].work().total_bytes


def test_a_latency_loop_is_its_stated_steps(compiled):
    opcodes = LOADS | {"dram": LOADS["l2"], "fma": "FFMA", "constant": "LDC$"}
    for subject, opcode in opcodes.items():
        name = f"latency:of={subject}"
        assert launched(name)[0] == 1
        assert executed(compiled, name, opcode) == WORKLOADS[name].work().items, name


def test_coalescing_moves_single_words_and_occupancy_one_vector_at_a_time(compiled):
    for name in family("coalescing"):
        accesses = count(kernel_of(compiled, name).whole, "LDG" if "load" in name else r"STG\.E$")
        assert 4 * accesses * launched(name)[0] == WORKLOADS[name].work().total_bytes
    loop = kernel_of(compiled, "occupancy:percent=50").main_loop
    assert (count(loop, r"LDG\.E\.128"), count(loop, r"STG\.E\.128"), count(loop, MEMORY)) == (
        1,
        1,
        2,
    )


def test_a_pattern_keeps_every_instruction_that_it_counts(compiled):
    # Exact where nothing else needs the opcode; addresses and divisions use the integer ones too.
    exact = {"float-add": "FADD", "special": r"MUFU\.(EX2|LG2)", "float-div": "FCHK"}
    exact |= {"float-mul": "FMUL", "int-div": "I2F", "global": r"STG\.E$", "shared": "LDS"}
    at_least = {"int-add": r"IADD3|IMAD\.IADD|VIADD", "int-mul": "IMAD$", "int-bitwise": "LOP3|SHF"}
    for name in family("pattern"):
        claimed, whole = WORKLOADS[name].counts(), kernel_of(compiled, name).whole
        for feature, opcode in (exact | at_least).items():
            is_shared = feature in at_least or (claimed["float-div"] and "float" in feature)
            spare = count(whole, opcode) - claimed[feature]
            spare += feature == "int-add"  # the first two merge into one three-way addition
            assert spare >= 0 if is_shared else spare == 0, (name, feature, spare)


def test_a_mix_has_its_ratio_of_multiply_adds_to_numbers_moved(compiled):
    for name in family("mix"):
        workload, kernel = WORKLOADS[name], kernel_of(compiled, name)
        numbers = count(kernel.whole, "STG")
        passes = math.ceil(workload.ratio / 16)  # longer runs are a loop of sixteen steps
        spare = (
            count(kernel.whole, MULTIPLY_ADDS[workload.dtype]) - numbers * workload.ratio / passes
        )
        assert 0 <= spare <= (2 if workload.dtype == "int32" else 0), name
        threads, rounds = launched(name)
        moved, work = threads * int(rounds) * numbers, workload.work()
        assert work.operations == {Pipe(workload.dtype): 2 * moved * workload.ratio}
        size = 8 if workload.dtype == "fp64" else 4
        assert work.traffic_bytes == {Level(workload.memory): 2 * moved * size}
        if workload.memory == "shared":
            assert count(kernel.main_loop, "LDS") == count(kernel.main_loop, "STS") == numbers


def test_nbody_states_the_arithmetic_of_its_inner_loop(compiled):
    whole, work = kernel_of(compiled, "nbody").whole, WORKLOADS["nbody"].work()
    flops = 2 * count(whole, "FFMA") + count(whole, "FADD|FMUL")
    assert flops / count(whole, r"MUFU\.RSQ") == work.operations[Pipe.FP32] / work.items


def test_ptx_can_use_the_toolkits_headers_and_the_callers(tmp_path):
    (tmp_path / "mine.h").write_text("#include <cuda_fp16.h>\n")
    source = '#include "mine.h"\n__global__ void k(__half* x) { *x = __hadd(*x, *x); }'
    ptx = compile_ptx(source, name="k.cu", arch="compute_90", include_dirs=[tmp_path])
    assert ".target sm_90" in ptx
    assert "add.f16" in ptx


def test_a_compile_error_shows_the_compilers_log():
    with pytest.raises(InputError, match=r'k\.cu\(2\): error: identifier "y" is undefined'):
        compile_ptx("\n__global__ void k(int* x) { *x = y; }", name="k.cu")


def test_without_nvrtc_the_error_names_the_extra(monkeypatch):
    missing = Mock(side_effect=pathfinder.DynamicLibNotFoundError)
    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", missing)
    with pytest.raises(CudaUnavailableError, match=r"wattsweep\[nvrtc\]"):
        compile_ptx(source_of(KernelSpec("stream")), name="stream.cu")
