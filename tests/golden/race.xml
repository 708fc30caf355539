<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="consan" tests="2" failures="1" errors="0">
  <testsuite name="consan" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="consan" name="reduce(int*, int const*)"><failure type="race" message="2 races">error[missing-barrier]: read-write race on LDS in `reduce(int*, int const*)`
 --&gt; src/reduce.hip:7:3
  |
7 |   s[tid] = in[tid];  // stage
  |   ^^^^^^^^^^^^^^^^^ write by thread (128, 0, 0) in wave 2
8 |   out[tid] = s[255 - tid];
  |              ------------ read by thread (127, 0, 0) in wave 1
  |
  = note: both touch LDS bytes 512..516, at byte 512 of `s`
  = note: write: `ds_write_b32 v1, v2` at +0x5c, 4 bytes after 0 barriers
  = note: read: `ds_read_b32 v2, v3` at +0x88, 4 bytes after 0 barriers
  = note: dispatch 0: 16x1x1 workgroups of 256x1x1 threads, in workgroup (0, 0, 0)
  = note: 128 racing accesses; id:9f2c41d07a6b0000
  = help: no barrier lies between the write at reduce.hip:7 and the read at reduce.hip:8; put `__syncthreads()` before reduce.hip:8; with this, the run has no such race in this workgroup

error[missing-wait]: read-write race on LDS in `reduce(int*, int const*)`
 |
 | +0x5c    ds_write_b32 v1, v2
 |          ^^^^^^^^^^^^^^^^^^^ write by thread (128, 0, 0) in wave 2
 | +0x64    v_sub_u32_e32 v3, 0x3fc, v1
 | +0x6c    s_barrier
 | ...
 | +0x88    ds_read_b32 v2, v3
 |          ------------------ read by thread (127, 0, 0) in wave 1
 |
 = note: both touch LDS bytes 512..516
 = note: write: `ds_write_b32 v1, v2` at +0x5c, 4 bytes after 0 barriers
 = note: read: `ds_read_b32 v2, v3` at +0x88, 4 bytes after 1 barrier
 = note: dispatch 0: 16x1x1 workgroups of 256x1x1 threads, in workgroup (0, 0, 0)
 = note: 128 racing accesses; id:51be00c2d1170000
 = help: the write at +0x5c may still be in flight at the `s_barrier` at +0x6c; put `s_waitcnt lgkmcnt(0)` before that instruction; with this, the run has no such race in this workgroup
 = help: compile with -g to see source lines

warning[missing-barrier]: write-write race on LDS in `reduce(int*, int const*)`
 --&gt; src/two words.h:4:5
  |
4 |     flag[0] = 1;
  |     ^^^^^^^^^
  |     |
  |     write by thread (0, 0, 0) in wave 0
  |     write by thread (64, 0, 0) in wave 1
  |
  = note: both touch LDS bytes 512..516, at byte 512 of `s`
  = note: write: `ds_write_b32 v1, v2` at +0x5c, 4 bytes after 0 barriers
            in `mark(int*)` at src/two words.h:4
            inlined into `reduce(int*, int const*)` at src/reduce.hip:30
  = note: dispatch 0 on device 1 (AMD Instinct MI300X): 16x1x1 workgroups of 256x1x1 threads, in workgroup (0, 0, 0)
  = note: launched from `launch(int*)` at build/libkernels.so
            called from `test_reduce` at test_ops.py:12: reduce(x)
  = note: label: test_ops.py::test_reduce[256] (call)
  = note: also under: test_ops.py::test_sum (call)
  = note: ranks: 0, 3
  = note: 128 racing accesses; id:07d3a9e4f5c80000
  = help: two runs of the write at two words.h:4 are unordered, but agreed on the value this time; if they can ever differ, let only one thread store each element</failure></testcase>
    <testcase classname="consan" name="scan"></testcase>
  </testsuite>
</testsuites>
