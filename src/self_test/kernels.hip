// The self-test's kernels. `cases.rs` says how each is launched and what must come of it. After a change here, run
// `./just self-test-kernels`.
//
// They run on hardware, so a racy one must neither hang nor fault, and must race under every schedule. They use no
// header, no library and no hidden argument, so that the HSA runtime alone can launch them.

#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define INLINE DEVICE inline __attribute__((always_inline))

// `out` and `work` start as zeros, and in[i] is i. `rounds` keeps loops from being unrolled.
#define PARAMETERS int *out, const int *in, int *work, int rounds
#define KERNEL(name) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(128, 128))) void name(PARAMETERS)

// A kernel in two forms: as it should be, and with one mistake.
#define PAIR(name)                                                   \
  template <bool fixed> INLINE void name##_body(PARAMETERS);         \
  KERNEL(name) { name##_body<true>(out, in, work, rounds); }         \
  KERNEL(name##_racy) { name##_body<false>(out, in, work, rounds); } \
  template <bool fixed> INLINE void name##_body(PARAMETERS)

#define TID ((int)__builtin_amdgcn_workitem_id_x())
#define GROUP ((int)__builtin_amdgcn_workgroup_id_x())
#define GID (GROUP * 128 + TID)

#define KEEP_ORDER() asm volatile("" ::: "memory")
#define LOAD(p, order, scope) __hip_atomic_load(p, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)
#define STORE(p, v, order, scope) __hip_atomic_store(p, v, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)
#define ADD(p, v, order, scope) __hip_atomic_fetch_add(p, v, __ATOMIC_##order, __HIP_MEMORY_SCOPE_##scope)

#ifdef __GFX12__
#define WAIT_FOR_LDS "s_wait_dscnt 0\n"
#define BARE_BARRIER "s_barrier_signal -1\n s_barrier_wait -1\n"
#else
#define WAIT_FOR_LDS "s_waitcnt lgkmcnt(0)\n"
#define BARE_BARRIER "s_barrier\n"
#endif

// A test compares it with this file's.
extern "C" __attribute__((device, used)) const char source_hash[] = SOURCE_HASH;

INLINE void barrier(bool is_wanted = true) {
  KEEP_ORDER();
  if (!is_wanted) return;
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE int lds_address(const int* p) { return (int)(unsigned long)p; }

PAIR(exchange) {
  SHARED int s[128];
  s[TID] = in[GID];
  barrier(fixed);
  out[GID] = s[127 - TID];
}

// Workgroups of 8x4x4 threads, in a grid that is 2 wide and 3 high.
KERNEL(three_dimensions) {
  SHARED int s[128];
  int thread = TID + 8 * __builtin_amdgcn_workitem_id_y() + 32 * __builtin_amdgcn_workitem_id_z();
  int first = 128 * (GROUP + 2 * __builtin_amdgcn_workgroup_id_y() + 6 * __builtin_amdgcn_workgroup_id_z());
  s[thread] = in[first + thread];
  barrier();
  out[first + thread] = s[127 - thread];
}

// Neighbouring bytes and halves belong to different waves, so too wide a record would be a race.
KERNEL(widths) {
  using Four = int __attribute__((ext_vector_type(4)));
  SHARED unsigned char bytes[128];
  SHARED unsigned short halves[128];
  SHARED long pairs[128];
  SHARED Four fours[128];
  int v = in[TID], mirror = 127 - TID;
  auto place = [](int thread) { return thread % 64 * 2 + thread / 64; };
  bytes[place(TID)] = v, halves[place(TID)] = v;
  pairs[TID] = (long)v << 32 | v, fours[TID] = Four{v, v, v, v};
  barrier();
  long pair = pairs[mirror];
  Four four = fours[mirror];
  out[GID] = bytes[place(mirror)] + halves[place(mirror)] + (int)pair + (int)(pair >> 32) + four.x + four.y + four.z + four.w;
}

// Lanes that are switched off hold addresses that would race.
KERNEL(partial_waves) {
  SHARED int s[32];
  if (TID % 4 == 1) s[TID / 4] = in[TID];
  barrier();
  out[GID] = s[TID / 4];
}

// Only the stored values tell a warning from an error.
PAIR(values) {
  SHARED int s[32];
  int slot = TID % 64 / 2;
  s[slot] = in[fixed || TID != 77 ? slot : TID];
  barrier();
  out[GID] = s[31 - slot];
}

DEVICE __attribute__((noinline)) int mirrored(const int* p) { return p[127 - TID]; }
DEVICE __attribute__((noinline)) int doubled(const int* p) { return 2 * p[127 - TID]; }

// A call through a pointer, whose flat load reaches LDS.
PAIR(calls) {
  SHARED int s[128];
  s[TID] = in[TID];
  barrier(fixed);
  int (*volatile chosen)(const int*) = GROUP % 2 ? doubled : mirrored;
  out[GID] = chosen(s);
}

// Probes push the loop's branch beyond its reach.
KERNEL(far_branch) {
  SHARED int s[128];
  int sum = 0;
#pragma nounroll
  for (int round = 0; round < rounds; round++) {
    s[TID] = TID + round;
    barrier();
    asm volatile(".rept 32700\n s_nop 0\n .endr");
    sum += s[127 - TID];
    barrier();
  }
  out[GID] = sum;
}

// A bare barrier does not wait for a read.
PAIR(read_in_flight) {
  SHARED int s[128];
  int v;
  s[TID] = in[TID];
  barrier();
#define READ_THEN(text) asm volatile("ds_read_b32 %0, %1\n" text : "=&v"(v) : "v"(lds_address(&s[127 - TID])) : "memory")
  if (fixed) READ_THEN(WAIT_FOR_LDS BARE_BARRIER);
  else READ_THEN(BARE_BARRIER WAIT_FOR_LDS);
  s[TID] = 1000;
  barrier();
  out[GID] = v + s[127 - TID];
}

// Nor for a tile, which some targets load straight into LDS.
PAIR(tile_in_flight) {
  SHARED int s[128];
#if defined(__gfx942__) || defined(__gfx950__)
#define WAIT_FOR_TILE "s_waitcnt vmcnt(0)\n"
#define FILL_THEN(text)                                                                                    \
  asm volatile("s_mov_b32 m0, %1\n s_nop 0\n global_load_lds_dword %0, off\n" text ::"v"(in + TID), \
               "s"(__builtin_amdgcn_readfirstlane(lds_address(&s[TID]))) : "memory")
#else
#define WAIT_FOR_TILE WAIT_FOR_LDS
#define FILL_THEN(text) asm volatile("ds_write_b32 %0, %1\n" text ::"v"(lds_address(&s[TID])), "v"(in[TID]) : "memory")
#endif
  if (fixed) FILL_THEN(WAIT_FOR_TILE BARE_BARRIER);
  else FILL_THEN(BARE_BARRIER WAIT_FOR_TILE);
  out[GID] = s[127 - TID];
}

// The later of two waves to arrive adds up their parts.
PAIR(counter) {
  SHARED int parts[2], arrived, total;
  if (TID == 0) arrived = 0;
  barrier();
  if (TID % 64 == 0) {
    if (fixed) parts[TID / 64] = in[TID + 1];
    int place = ADD(&arrived, 1, ACQ_REL, WORKGROUP);
    if (!fixed) parts[TID / 64] = in[TID + 1];
    if (place == 1) {
      int sum = 0;
      for (int part = 0; part < 2; part++) {
        KEEP_ORDER();
        sum += parts[part];
      }
      total = sum;
    }
  }
  barrier();
  out[GID] = total;
}

PAIR(flag) {
  SHARED int data[32], ready;
  if (TID == 0) ready = 0;
  barrier();
  if (__builtin_amdgcn_readfirstlane(TID) == 64) {
    if (fixed && TID < 96) data[TID - 64] = in[TID];
    STORE(&ready, 1, RELEASE, WORKGROUP);
    KEEP_ORDER();
    if (!fixed && TID < 96) data[TID - 64] = in[TID];
  } else if (TID < 32) {
    while (!LOAD(&ready, ACQUIRE, WORKGROUP)) __builtin_amdgcn_s_sleep(1);
    out[GID] = data[TID];
  }
}

PAIR(global) {
  work[GID] = in[GID];
  barrier(fixed);
  out[GID] = work[GID ^ 127];
}

// Through a buffer resource, beyond whose end lanes touch nothing.
PAIR(buffer) {
#ifdef __GFX9__
  constexpr int kRawBuffer = 0x00020000;
#else
  constexpr int kRawBuffer = 0x31004000;
#endif
  auto row = __builtin_amdgcn_make_buffer_rsrc(work + GROUP * 96, 0, fixed ? 4 * 96 : 4 * 97, kRawBuffer);
  __builtin_amdgcn_raw_buffer_store_b32(TID + 1, row, 4 * TID, 0, 0);
  barrier();
  out[GID] = __builtin_amdgcn_raw_buffer_load_b32(row, 4 * (127 - TID), 0, 0);
}

// The last of 16 workgroups to arrive adds up their rows.
PAIR(fences) {
  SHARED bool is_last;
  int *arrived = work, *rows = work + 128;
  rows[GID] = in[GID];
  if (fixed) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  barrier();
  if (TID == 0) is_last = ADD(arrived, 1, RELAXED, AGENT) == 15;
  barrier();
  if (!is_last) return;
  if (fixed) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  int sum = 0;
  for (int row = 0; row < 16; row++) sum += rows[row * 128 + TID];
  out[TID] = sum;
}

// Workgroups add to one row in turn. Each waits only for those that have started.
KERNEL(turns) {
  int *drawn = work, *turn = work + 64, mine = 0;
  if (TID == 0) {
    mine = ADD(drawn, 1, RELAXED, AGENT);
    while (LOAD(turn, RELAXED, AGENT) != mine) __builtin_amdgcn_s_sleep(2);
  }
  barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  out[TID] += in[TID];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  barrier();
  if (TID == 0) STORE(turn, mine + 1, RELEASE, AGENT);
}

#ifdef __GFX9__
#define ALL_SGPRS "102"
#define LAST_SGPR "s101"
#define ON_CDNA(text) text
#define LAST_AGPR "a31"
#else
#define ALL_SGPRS "106"
#define LAST_SGPR "s105"
#define ON_CDNA(text) ""
#define LAST_AGPR "memory"
#endif

#define EACH(first, end, text) ".set n, " first "\n .rept " end " - " first "\n" text "\n .set n, n + 1\n .endr\n"

// Fills registers with known values, exchanges a word 50 times, and stores 127 - id + 25 plus any damage. v0 and v2 are
// the thread's own and its mirror's address, v1 its id, v3 what it read, s2 the round, and s3 the number of odd rounds,
// which SCC carries past the probes. No vector instruction reads an SGPR before the end, so gfx12 needs no waits.
#define FILLED(sgprs, vgprs, before, middle, after, ...)                                                         \
  SHARED int s[128];                                                                                             \
  unsigned long row = (unsigned long)(out + GROUP * 128);                                                        \
  asm volatile("s_mov_b64 s[0:1], %0\n v_mov_b32 v1, %1\n"                                                       \
               "v_lshlrev_b32 v0, 2, v1\n v_xor_b32 v2, 508, v0\n s_mov_b32 s2, 0\n s_mov_b32 s3, 0\n"           \
               EACH("4", sgprs, "s_mov_b32 s[n], 1000 + n") EACH("4", vgprs, "v_xor_b32 v[n], n, v1")            \
               "s_mov_b32 vcc_lo, 77\n" before                                                                   \
               "1: s_bitcmp1_b32 s2, 0\n ds_write_b32 v0, v1\n" WAIT_FOR_LDS middle                              \
               "ds_read_b32 v3, v2\n" WAIT_FOR_LDS BARE_BARRIER                                                  \
               "s_addc_u32 s3, s3, 0\n s_add_u32 s2, s2, 1\n s_cmp_lt_u32 s2, 50\n s_cbranch_scc1 1b\n" after    \
               "s_sub_u32 s2, vcc_lo, 77\n s_add_u32 s3, s3, s2\n"                                               \
               EACH("4", sgprs, "s_xor_b32 s[n], s[n], 1000 + n\n s_add_u32 s3, s3, s[n]")                       \
               EACH("4", vgprs, "v_xor_b32 v2, n, v[n]\n v_xad_u32 v3, v2, v1, v3")                              \
               "v_xad_u32 v3, s3, 0, v3\n global_store_dword v0, v3, s[0:1]\n s_endpgm\n"                        \
               :: "s"(row), "v"(TID), "s"(lds_address(s)) : "memory", "vcc", "s0", "s1", __VA_ARGS__)

KERNEL(every_sgpr) { FILLED(ALL_SGPRS, "8", "", BARE_BARRIER, "", LAST_SGPR, "v7"); }
KERNEL(every_vgpr) { FILLED("8", "256", "", BARE_BARRIER, "", "s7", "v255"); }
KERNEL(every_register) { FILLED(ALL_SGPRS, "256", "", BARE_BARRIER, "", LAST_SGPR, "v255"); }
KERNEL(every_register_racy) { FILLED(ALL_SGPRS, "256", "", "", "", LAST_SGPR, "v255"); }

// Some are written again before they are checked, and so are dead in the loop.
#define REFILL EACH("40", "48", "s_mov_b32 s[n], 1000 + n") EACH("12", "18", "v_xor_b32 v[n], n, v1")
KERNEL(dead_registers) { FILLED(ALL_SGPRS, "256", "", BARE_BARRIER, REFILL, LAST_SGPR, "v255"); }

// The allocation must grow. On CDNA, that moves the AGPRs.
KERNEL(more_registers) {
  FILLED("8", "64", ON_CDNA(EACH("4", "32", "v_accvgpr_write_b32 a[n], v[n]")), BARE_BARRIER,
         ON_CDNA(EACH("4", "32", "v_accvgpr_read_b32 v[n], a[n]")), "s7", "v63", LAST_AGPR);
}

// Addresses change with each round and workgroup, so a stale record would not pass for a new one. In the racy form,
// one thread of workgroup 5 reads early in the last round.
template <bool fixed>
INLINE void rotate(PARAMETERS) {
  SHARED int s[128];
  int sum = 0;
#pragma nounroll
  for (int round = 0; round < rounds; round++) {
    int shift = round + GROUP;
    s[(TID + shift) % 128] = TID;
    KEEP_ORDER();
    if (!fixed && round == rounds - 1 && GID == 5 * 128 + 3) sum += s[(100 + shift) % 128];
    barrier();
    sum += s[(127 - TID + shift) % 128];
    barrier();
  }
  out[GID] += sum;
}
PAIR(many_waves) { rotate<fixed>(out, in, work, rounds); }
PAIR(long_waves) { rotate<fixed>(out, in, work, rounds); }
KERNEL(many_launches) { rotate<true>(out, in, work, rounds); }
KERNEL(some_workgroups) { rotate<true>(out, in, work, rounds); }
