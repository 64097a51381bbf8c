import random
from collections import Counter

import pytest

from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.static.model import CLASSES, shares
from wattsweep_analysis.models.static.source import count_kernels, observe_source
from wattsweep_core.errors import InputError

# Each statement, and what it counts for.
STATEMENTS = {
    "add.s32 %r1, %r2, 4": "add s32",
    "fma.rn.f32 %f1, %f2,\n %f3, 0f3F800000": "fma f32",
    "ld.global.nc.v2.f64 {%fd1, %fd2}, [%rd1+8]": "ld global f64",
    "st.shared::cta.u32 [%r1], %r2": "st shared u32",
    "cvt.rn.f32.s32 %f1, %r1": "cvt s32",
    "bra $L__BB0_2": "bra",
    ".reg .f32 %f<9>": "",
    '.pragma "nounroll; add.s32"': "",
}
CLUTTER = ("", "\n\t", "// mul.f32; .entry ghost() {\n", "/* div.f32;\n} */", "\n.loc 1 7 3\n")
PREFIXES = ("", "$L__BB0_2:\n", "@%p1 ", "@!%p1 ", "again: @p ")


def random_module(chance):
    text, expected = ".version 8.0\n.target sm_80\n.extern .func vprintf(.param .b64 a);\n", {}
    for number in range(chance.randint(1, 3)):
        chosen = chance.choices(list(STATEMENTS), k=chance.randint(0, 30))
        body = "".join(
            chance.choice(CLUTTER)
            + ("" if line[0] == "." else chance.choice(PREFIXES))
            + line
            + ";"
            for line in chosen
        )
        text += f".visible .entry k{number}(\n.param .u64 p\n)\n.maxntid 64, 1, 1\n{{{body}\n}}\n"
        expected[f"k{number}"] = Counter(" ".join(STATEMENTS[line] for line in chosen).split())
    return text, expected


@pytest.mark.parametrize("seed", range(4))
def test_counts_are_those_of_the_statements_however_they_are_laid_out(seed):
    chance = random.Random(seed)
    for _ in range(50):
        text, expected = random_module(chance)
        assert count_kernels(text) == expected
        assert count_kernels(text.replace("\n", "\r\n")) == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_file_gives_no_kernel_or_count_that_the_whole_lacks(seed):
    chance = random.Random(seed)
    for _ in range(50):
        text, expected = random_module(chance)
        for name, counts in count_kernels(text[: chance.randrange(len(text))]).items():
            assert counts <= expected[name]


def test_called_functions_count_once_even_if_they_recurse():
    text = """
    .func (.param .b32 r) inner(.param .b32 a) { sin.approx.f32 %f1, %f1; call.uni inner, (a); }
    .func unused() { cos.approx.f32 %f1, %f1; }
    .entry outer() { { call.uni (r), inner, (a); } { call.uni (r), inner, (a); } }
    """
    assert count_kernels(text) == {"outer": {"call": 3, "sin": 1, "f32": 1}}


def test_cuda_source_is_compiled_and_classed(tmp_path):
    (tmp_path / "size.h").write_text("#define N 16\n")
    (tmp_path / "k.cu").write_text(
        '#include "size.h"\nextern "C" __global__ void chain(float* x) { float v = *x;\n'
        "#pragma unroll\nfor (int i = 0; i < N; i++) v = v * v + 1; *x = v; }"
    )

    [seen] = observe_source(tmp_path / "k.cu")

    found = dict(zip(CLASSES, shares([seen], "PTX")[0], strict=True))
    assert seen.workload == "chain"
    assert (found["flt_mul"], found["mem_gl"]) == pytest.approx((16 / 18, 2 / 18))


def test_kernels_keep_the_names_that_the_source_gives_them(tmp_path):
    (tmp_path / "k.cu").write_text("""
        struct Pair { float a, b; };
        __global__ void saxpy2(Pair p, float* x) { *x = p.a; }
        namespace blas { __global__ void scal(int* x) { *x = 1; } }
        namespace { __global__ void hidden(int* x) { *x = 2; } }
        __global__ void twin(int* x) { *x = 3; }
        __global__ void twin(float* x) { *x = 4; }
    """)

    names = {seen.workload for seen in observe_source(tmp_path / "k.cu")}

    assert names == {"saxpy2", "blas::scal", "hidden", "twin (_Z4twinPi)", "twin (_Z4twinPf)"}


def test_a_file_without_kernels_is_refused(tmp_path):
    (tmp_path / "k.ptx").write_text(".version 8.0\n")
    with pytest.raises(InputError, match="defines no kernel"):
        observe_source(tmp_path / "k.ptx")


def test_llvm_counts_and_ptx_counts_never_mix():
    with pytest.raises(InputError, match="counts LLVM IR"):
        shares([Observation(workload="k", features={"fma": 3})], "LLVM IR")
