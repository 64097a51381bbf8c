"""What kernels take from the host's standard headers, none of which NVRTC has."""

import math
import re

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}  # as libcu++ has them in NVRTC
_TYPES = {
    **{f"int{bits}_t": f"signed {name}" for bits, name in _INTEGERS.items()},
    **{f"uint{bits}_t": f"unsigned {name}" for bits, name in _INTEGERS.items()},
    "intptr_t": "long long",
    "ssize_t": "long",
    "uintptr_t": "unsigned long long",
    "uint": "unsigned int",
    "ushort": "unsigned short",
    "ulong": "unsigned long",
}
_CONSTANTS = {
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "INT32_MAX": "2147483647",
    "UINT_MAX": "4294967295U",
    "UINT32_MAX": "4294967295U",
    "INT64_MAX": "9223372036854775807L",
    "UINT64_MAX": "18446744073709551615UL",
    "RAND_MAX": "2147483647",
    "FLT_MAX": "3.402823466e+38f",
    "FLT_MIN": "1.175494351e-38f",
    "FLT_EPSILON": "1.192092896e-07f",
    "DBL_MAX": "1.7976931348623157e+308",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_EPSILON": "2.2204460492503131e-16",
    "INFINITY": "__int_as_float(0x7f800000)",
    "NAN": "__int_as_float(0x7fffffff)",
    "M_PI": repr(math.pi),
    "M_PI_2": repr(math.pi / 2),
    "M_E": repr(math.e),
    "M_LN2": repr(math.log(2)),
    "M_SQRT2": repr(math.sqrt(2)),
    "M_SQRT1_2": repr(math.sqrt(0.5)),
    "M_2_SQRTPI": repr(2 / math.sqrt(math.pi)),
}
_BUILT_IN = re.compile(
    r"(?:a?(?:sin|cos|tan)h?|atan2|sqrt|cbrt|hypot|exp2?|expm1|log(?:2|10|1p)?|pow|erfc?|f?abs"
    r"|floor|ceil|round|trunc|rint|fmod|fma|f?min|f?max|copysign)f?|isnan|isinf|isfinite"
    r"|size_t|ptrdiff_t|printf|memcpy|memset"
)
_LIBRARY_HEADERS = ("array", "limits", "type_traits", "utility")


def standard_definitions(words: set[str], code: str) -> list[str]:
    """The lines that define those of `words` that are standard, and each `std::` in the code."""
    lines = [f"typedef {_TYPES[name]} {name};" for name in sorted(words & _TYPES.keys())]
    for name in sorted(words & _CONSTANTS.keys()):
        lines += [f"#ifndef {name}", f"#define {name} {_CONSTANTS[name]}", "#endif"]
    qualified = set(
        re.findall(r"(?<!cuda::)\bstd::(\w+)", re.sub(r"(?m)^\s*#(?:\\\n|.)*", "", code))
    )
    plain = {name for name in qualified if name in _TYPES or _BUILT_IN.fullmatch(name)}
    if qualified - plain:
        lines += [f"#include <cuda/std/{header}>" for header in _LIBRARY_HEADERS]
        lines.append("namespace std { using namespace cuda::std; }")
    return [*lines, *(f"namespace std {{ using ::{name}; }}" for name in sorted(plain))]
