# Two workloads, each at six core clocks from 900 MHz up and at two power limits. To try it:
#
#   wattsweep sweep examples/plan.yaml --simulate h100x2
workloads:
  - gemm:dtype=fp16,n=8192
  - stream
core: 900:max:6
power: [400, 700]
precision: 0.5%
seed: 1
