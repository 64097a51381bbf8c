"""Ordinary .cu files, with main() and the host's headers, through the real NVRTC."""

import json

import pytest

import wattsweep
from tests.support.cli import run_cli
from tests.support.shared_data import data_file
from wattsweep_analysis.models.static.source import observe_source
from wattsweep_core.errors import InputError
from wattsweep_workloads.nvrtc import compile_ptx
from wattsweep_workloads.own import resolve_file

TWICE = "__global__ void twice(float *x) { x[threadIdx.x] *= 2.0f; }\n"
PROGRAM = "#include <stdio.h>\n" + TWICE + 'int main() { puts("hi"); return 0; }\n'
HOST_CODE = {
    "c": PROGRAM,
    "c++": """#include <iostream>
#include <vector>
#include <cuda_runtime.h>
#include <thrust/device_vector.h>
using namespace std;
using std::cout;
static std::vector<float> x{1, 2};
struct Timer { std::chrono::steady_clock::time_point start; void stop() { cout << "}"; } };
auto greet = [](int n) { return std::to_string(n); };
std::ostream &operator<<(std::ostream &out, const Timer &) { return out << '{'; }
template <class T = int> void fill(std::vector<T> &v) { for (auto &e : v) e = 1'000; }
"""
    + TWICE
    + """int main(int argc, char **argv) try {
    auto on_device = [] __device__(float v) { return v; };
    twice<<<1, 32>>>(nullptr);  // }
    puts(R"(} __global__ void ghost() {)");
} catch (...) { return 1; }
""",
    "macros": """#include <stdlib.h> /* for exit,
   and more */
/*
#include "gone.h"
*/
#define CHECK(call) do { if ((call) != cudaSuccess) { std::cerr << #call; exit(1); } } while (0)
#define KERNEL(name) __global__ void name(float *x) { x[threadIdx.x] *= 2.0f; }
#ifdef _WIN32
#include <windows.h>
#endif
KERNEL(twice)
extern "C" {
void run(float *x) {
#ifdef DEBUG
    CHECK(cudaDeviceSynchronize());
#endif
}
}
""",
}


def observe(folder, text, **options):
    (folder / "k.cu").write_text(text)
    return {seen.workload: seen.features for seen in observe_source(folder / "k.cu", **options)}


@pytest.mark.parametrize("kind", HOST_CODE)
def test_host_code_changes_no_count(tmp_path, kind):
    assert observe(tmp_path, HOST_CODE[kind]) == observe(tmp_path, TWICE)


@pytest.mark.slow
def test_kernels_keep_the_types_constants_and_headers_that_they_use(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "common.h").write_text(
        "#pragma once\n#include <cstdio>\n#define HD __host__ __device__\n"
        "typedef struct __align__(8) { float re, im; } Pair;\nenum Mode { SLOW, FAST };\n"
        'inline void die() { fprintf(stderr, "no"); }\n'
        "HD inline float norm2(Pair p) { return std::sqrt(p.re * p.re + p.im * p.im); }\n"
    )
    text = """#include <cstdint>
#include <cfloat>
#include <limits>
#include "common.h"
#include <common.h>
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
constexpr int half_of(int n) { return n / 2; }
const int WIDTH = 64, ROWS = half_of(WIDTH);
int n;
namespace ops {
using index_t = std::uint32_t;
__global__ void norms(const Pair *in, float *out, uint64_t n) {
    __shared__ float tile[ROWS];
    index_t i = threadIdx.x;
    tile[i] = std::min(norm2(in[i]), FLT_MAX) * M_PI + FAST + std::numeric_limits<float>::epsilon();
    cg::this_thread_block().sync();
    if (i < n) out[i] = tile[0];
}
template <typename T, int N> __global__ void scale(T *x) { x[0] *= N; }
template <typename T> void any(T *x) { scale<T, 3><<<1, 1>>>(x); }
void launch() { scale<double, WIDTH><<<1, 1>>>(nullptr); }
}
int main() { die(); }
"""
    seen = observe(tmp_path, text, folders=[str(tmp_path / "inc")])
    assert set(seen) == {"ops::norms", "ops::scale"}
    assert seen["ops::norms"]["sqrt"] == seen["ops::scale"]["mul"] == 1


def test_a_fault_is_reported_at_its_own_line(tmp_path):
    (tmp_path / "a.h").write_text('#include "a.h"\n\n\n')
    text = '#include "a.h"\n' + PROGRAM + "__global__ void bad(int *x) { x[0] = TILE; }\n"
    with pytest.raises(InputError, match=r'(?s)k\.cu\(5\).*"TILE" is undefined.*-D'):
        observe(tmp_path, text)
    assert set(observe(tmp_path, text, defines={"TILE": "16"})) == {"twice", "bad"}
    with pytest.raises(InputError, match="cannot be defined"):
        observe(tmp_path, text, defines={"TILE": "1\n#include <x>"})


def test_such_a_file_can_be_a_workload(tmp_path):
    (tmp_path / "k.cu").write_text(PROGRAM.replace("2.0f", "FACTOR"))
    _, text = resolve_file(f"{tmp_path}/k.cu:twice,grid=1,block=32,x=32,define.FACTOR=3.0f")
    assert "0f40400000" in compile_ptx(text, name="k.cu")


@pytest.mark.slow
def test_predict_takes_the_compilers_flags(tmp_path):
    model = tmp_path / "model.json"
    wattsweep.fit_model("static", data_file("static/v100-ptx-real.csv"), out=model)
    (tmp_path / "k.cu").write_text('#include "helper_cuda.h"\n' + PROGRAM.replace("2.0f", "BY"))
    done = run_cli("predict", model, tmp_path / "k.cu", "-DBY=2.0f", "-I", tmp_path, "--json")
    assert {row["workload"] for row in json.loads(done.stdout)["predictions"]} == {"twice"}
    assert "helper_cuda.h" in done.stderr
