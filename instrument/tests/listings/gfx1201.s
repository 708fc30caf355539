; The clones of fixtures/rewriter/listed.s for gfx1201. Added code is indented.

exchange: ; 8 VGPRs, 106 SGPRs, 0 private bytes
    ; Entry
    s_load_b256 s[12:19], s[0:1], 0x0
    s_load_b128 s[20:23], s[0:1], 0x20
    s_mov_b32 s24, ttmp9
    s_and_b32 s25, ttmp7, 0xffff
    s_lshr_b32 s26, ttmp7, 16
    v_readfirstlane_b32 s27, v0
    v_and_b32_e32 v0, 0x3ff, v0
    s_wait_kmcnt 0x0
    s_mul_i32 s28, s26, s17
    s_add_co_u32 s28, s28, s25
    s_mul_i32 s28, s28, s16
    s_add_co_u32 s28, s28, s24
    s_min_u32 s28, s28, s18
    s_lshr_b32 s16, s28, 5
    s_lshl_b32 s16, s16, 2
    s_load_b32 s29, s[14:15], s16 offset:0x0
    s_mov_b64 s[0:1], s[12:13]
    s_wait_kmcnt 0x0
    s_bitcmp1_b32 s29, s28
    s_cbranch_scc1 5
    s_mov_b32 s28, 0x34561400
    s_mov_b32 s29, 0x7f12
    s_setpc_b64 s[28:29]
    s_mov_b32 s4, exec_lo
    s_mov_b32 exec_lo, -1
    v_mbcnt_lo_u32_b32 v3, -1, 0
    v_lshlrev_b32_e32 v3, 2, v3
    s_mov_b32 exec_lo, 1
    s_mov_b32 s9, s22
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v4, s9
    s_mov_b32 s9, s23
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v5, s9
    v_mov_b32_e32 v6, 0x4f180008
    global_atomic_add_u32 v6, v[4:5], v6, off th:TH_ATOMIC_RETURN scope:SCOPE_DEV
    s_wait_loadcnt 0x0
    s_mov_b64 s[0:1], s[20:21]
    v_and_b32_e32 v3, 0x7fff8, v6
    s_nop 4
    global_load_b64 v[4:5], v3, s[0:1] scope:SCOPE_SYS
    s_wait_loadcnt 0x0
    v_sub_nc_u32_e32 v4, v6, v4
    v_readfirstlane_b32 s9, v4
    s_wait_alu 0xf1fe
    s_cmp_eq_u32 s9, 0
    s_cbranch_scc1 6
    s_sleep 8
    s_cmp_eq_u32 s9, 0x80000
    s_cbranch_scc1 65523
    v_mov_b32_e32 v5, 0x80000
    v_readfirstlane_b32 s9, v5
    s_wait_alu 0xf1fe
    s_add_co_u32 s0, s0, s9
    s_add_co_ci_u32 s1, s1, 0
    v_mov_b32_e32 v3, 0
    v_mov_b32_e32 v6, 1
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v3, v6, s[0:1] offset:16 scope:SCOPE_SYS
    s_add_co_u32 s0, s0, 32
    s_mov_b32 exec_lo, 0xff
    v_mov_b32_e32 v6, 1
    s_mov_b64 s[10:11], src_shared_base
    s_mov_b64 s[28:29], src_private_base
    s_mov_b32 s9, s19
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 1
    s_mov_b32 s9, s24
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 2
    s_mov_b32 s9, s25
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 3
    s_mov_b32 s9, s26
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 4
    s_mov_b32 s9, s27
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 5
    s_mov_b32 s9, s11
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 6
    s_mov_b32 s9, s29
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s9, 7
    global_store_b32 v3, v6, s[0:1]
    s_add_co_u32 s0, s0, 32
    s_mov_b32 exec_lo, s4
v_lshlrev_b32_e32 v1, 2, v0
ds_store_b32 v1, v0
s_wait_dscnt 0x0
s_barrier_signal -1
    ; Probe
    s_mov_b32 s4, exec_lo
    global_store_b32 v3, v1, s[0:1] offset:16
    global_store_b32 v3, v0, s[0:1] offset:144
    s_mov_b32 exec_lo, 3
    v_mov_b32_e32 v6, 2
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s4, 1
    global_store_b32 v3, v6, s[0:1]
    s_add_co_u32 s0, s0, 0x110
    s_mov_b32 exec_lo, s4
s_barrier_wait 0xffff
s_mov_b32 s2, 4
ds_load_b32 v2, v1
    ; Probe
    s_mov_b32 s4, exec_lo
    global_store_b32 v3, v1, s[0:1] offset:16
    s_mov_b32 exec_lo, 3
    v_mov_b32_e32 v6, 3
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s4, 1
    global_store_b32 v3, v6, s[0:1]
    s_add_co_u32 s0, s0, 0x90
    s_and_not1_b32 s6, 0x3000, s0
    s_cbranch_scc1 1
    s_call_b64 s[6:7], 27
    s_wait_alu 0xf1fe
    s_mov_b32 exec_lo, s4
v_xor_b32_e32 v1, 64, v1
s_sub_co_u32 s2, s2, 1
s_cmp_lg_u32 s2, 0
s_cbranch_scc1 65510
s_wait_dscnt 0x0
    ; Exit
    s_mov_b32 s4, exec_lo
    s_mov_b32 exec_lo, 1
    s_and_b32 s9, s0, 0x3fff
    s_wait_alu 0xf1fe
    s_or_b32 s9, s9, 2
    s_and_not1_b32 s0, s0, 0x3fff
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v4, s9
    global_wb scope:SCOPE_SYS
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v3, v4, s[0:1] offset:20 scope:SCOPE_SYS
s_endpgm
    ; Refill
    s_mov_b32 exec_lo, 1
    s_and_b32 s9, s0, 0x3fff
    s_wait_alu 0xf1fe
    s_or_b32 s9, s9, 1
    s_and_not1_b32 s0, s0, 0x3fff
    global_load_b64 v[4:5], v3, s[0:1] offset:8 scope:SCOPE_SYS
    s_wait_loadcnt 0x0
    v_mov_b32_e32 v6, 0x4f180008
    global_atomic_add_u32 v6, v[4:5], v6, off th:TH_ATOMIC_RETURN scope:SCOPE_DEV
    s_wait_loadcnt 0x0
    global_store_b32 v3, v6, s[0:1] offset:24
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v4, s9
    global_wb scope:SCOPE_SYS
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v3, v4, s[0:1] offset:20 scope:SCOPE_SYS
    global_load_b64 v[4:5], v3, s[0:1] scope:SCOPE_SYS
    s_wait_loadcnt 0x0
    v_readfirstlane_b32 s0, v4
    v_readfirstlane_b32 s1, v5
    v_and_b32_e32 v3, 0x7fff8, v6
    s_nop 4
    global_load_b64 v[4:5], v3, s[0:1] scope:SCOPE_SYS
    s_wait_loadcnt 0x0
    v_sub_nc_u32_e32 v4, v6, v4
    v_readfirstlane_b32 s9, v4
    s_wait_alu 0xf1fe
    s_cmp_eq_u32 s9, 0
    s_cbranch_scc1 6
    s_sleep 8
    s_cmp_eq_u32 s9, 0x80000
    s_cbranch_scc1 65523
    v_mov_b32_e32 v5, 0x80000
    v_readfirstlane_b32 s9, v5
    s_wait_alu 0xf1fe
    s_add_co_u32 s0, s0, s9
    s_add_co_ci_u32 s1, s1, 0
    v_mov_b32_e32 v3, 0
    v_mov_b32_e32 v6, 1
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v3, v6, s[0:1] offset:16 scope:SCOPE_SYS
    s_add_co_u32 s0, s0, 32
    s_nop 4
    s_setpc_b64 s[6:7]
    ; Unreachable
    s_trap 2
    s_endpgm

ticketed: ; 8 VGPRs, 106 SGPRs, 0 private bytes
v_mov_b32_e32 v1, 0
    ; Probe
    s_mov_b32 s2, exec_lo
    global_store_b32 v3, v1, s[0:1] offset:32
    s_mov_b32 exec_lo, 1
    s_mov_b32 s4, 0x1000
    s_mov_b32 s5, 0x7f00
    v_mov_b32_e32 v4, 1
    v_mov_b32_e32 v5, 0
    global_atomic_add_u64 v[4:5], v3, v[4:5], s[4:5] th:TH_ATOMIC_RETURN scope:SCOPE_DEV
    s_wait_loadcnt 0x0
    global_store_b64 v3, v[4:5], s[0:1] offset:12
    s_mov_b32 exec_lo, 2
    v_mov_b32_e32 v6, 2
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s2, 1
    global_store_b32 v3, v6, s[0:1]
    s_mov_b32 exec_lo, s2
ds_add_rtn_u32 v2, v1, v0
    ; Probe
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    s_mov_b32 s2, exec_lo
    s_mov_b32 exec_lo, 1
    s_mov_b32 s4, 0x1000
    s_mov_b32 s5, 0x7f00
    v_mov_b32_e32 v4, 1
    v_mov_b32_e32 v5, 0
    global_atomic_add_u64 v[4:5], v3, v[4:5], s[4:5] th:TH_ATOMIC_RETURN scope:SCOPE_DEV
    s_wait_loadcnt 0x0
    global_store_b64 v3, v[4:5], s[0:1] offset:20
    v_mov_b32_e32 v6, 2
    global_store_b32 v3, v6, s[0:1]
    s_add_co_u32 s0, s0, 0xa0
    s_wait_alu 0xf1fe
    s_mov_b32 exec_lo, s2
s_wait_dscnt 0x0
    ; Probe
    s_mov_b32 s2, exec_lo
    global_store_b32 v3, v2, s[0:1] offset:16
    s_mov_b32 exec_lo, 3
    v_mov_b32_e32 v6, 3
    s_wait_alu 0xf1fe
    v_writelane_b32 v6, s2, 1
    global_store_b32 v3, v6, s[0:1]
    s_add_co_u32 s0, s0, 0x90
    s_mov_b32 exec_lo, s2
ds_load_b32 v2, v2
s_wait_dscnt 0x0
    ; Exit
    s_mov_b32 s2, exec_lo
    s_mov_b32 exec_lo, 1
    s_and_b32 s7, s0, 0x3fff
    s_wait_alu 0xf1fe
    s_or_b32 s7, s7, 2
    s_and_not1_b32 s0, s0, 0x3fff
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v4, s7
    global_wb scope:SCOPE_SYS
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v3, v4, s[0:1] offset:20 scope:SCOPE_SYS
s_endpgm

crowded: ; 256 VGPRs, 106 SGPRs, 24 private bytes
s_movrels_b32 s0, s0
v_movrels_b32_e32 v0, v0
ds_store_b32 v0, v255
s_wait_dscnt 0x0
s_barrier_signal -1
    ; Probe
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    s_nop 4
    s_wait_alu 0xf1fe
    scratch_store_b32 off, v6, off offset:16
    s_not_b32 exec_lo, exec_lo
    scratch_store_b32 off, v6, off offset:16
    s_not_b32 exec_lo, exec_lo
    v_writelane_b32 v6, s48, 0
    v_writelane_b32 v6, s49, 1
    v_writelane_b32 v6, s50, 2
    v_writelane_b32 v6, s52, 3
    v_writelane_b32 v6, s53, 4
    v_writelane_b32 v6, s54, 5
    v_writelane_b32 v6, s55, 6
    s_mov_b32 s50, exec_lo
    s_mov_b32 exec_lo, -1
    scratch_store_b32 off, v2, off
    scratch_store_b32 off, v3, off offset:4
    scratch_store_b32 off, v4, off offset:8
    scratch_store_b32 off, v5, off offset:12
    v_mbcnt_lo_u32_b32 v4, -1, 0
    v_lshlrev_b32_e32 v4, 2, v4
    scratch_load_b32 v5, off, off offset:20
    s_wait_loadcnt 0x0
    v_readlane_b32 s48, v5, 8
    v_readlane_b32 s49, v5, 9
    s_wait_alu 0xf1fe
    s_mov_b32 exec_lo, s50
    global_store_b32 v4, v0, s[48:49] offset:16
    global_store_b32 v4, v255, s[48:49] offset:144
    s_mov_b32 exec_lo, 3
    v_mov_b32_e32 v5, 2
    v_writelane_b32 v5, s50, 1
    global_store_b32 v4, v5, s[48:49]
    s_add_co_u32 s48, s48, 0x110
    s_mov_b32 exec_lo, -1
    s_wait_alu 0xf1fe
    v_writelane_b32 v5, s48, 8
    v_writelane_b32 v5, s49, 9
    scratch_store_b32 off, v5, off offset:20
    scratch_load_b32 v2, off, off
    scratch_load_b32 v3, off, off offset:4
    scratch_load_b32 v4, off, off offset:8
    scratch_load_b32 v5, off, off offset:12
    s_wait_loadcnt 0x0
    s_mov_b32 exec_lo, s50
    v_readlane_b32 s48, v6, 0
    v_readlane_b32 s49, v6, 1
    v_readlane_b32 s50, v6, 2
    v_readlane_b32 s52, v6, 3
    v_readlane_b32 s53, v6, 4
    v_readlane_b32 s54, v6, 5
    v_readlane_b32 s55, v6, 6
    scratch_load_b32 v6, off, off offset:16
    s_wait_loadcnt 0x0
    s_not_b32 exec_lo, exec_lo
    scratch_load_b32 v6, off, off offset:16
    s_wait_loadcnt 0x0
    s_not_b32 exec_lo, exec_lo
    s_wait_alu 0xf1fe
s_barrier_wait 0xffff
    ; Exit
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    s_nop 4
    s_wait_alu 0xf1fe
    scratch_store_b32 off, v6, off offset:16
    s_not_b32 exec_lo, exec_lo
    scratch_store_b32 off, v6, off offset:16
    s_not_b32 exec_lo, exec_lo
    v_writelane_b32 v6, s48, 0
    v_writelane_b32 v6, s49, 1
    v_writelane_b32 v6, s50, 2
    v_writelane_b32 v6, s52, 3
    v_writelane_b32 v6, s53, 4
    v_writelane_b32 v6, s54, 5
    v_writelane_b32 v6, s55, 6
    s_mov_b32 s50, exec_lo
    s_mov_b32 exec_lo, -1
    scratch_store_b32 off, v2, off
    scratch_store_b32 off, v3, off offset:4
    scratch_store_b32 off, v4, off offset:8
    scratch_store_b32 off, v5, off offset:12
    v_mbcnt_lo_u32_b32 v4, -1, 0
    v_lshlrev_b32_e32 v4, 2, v4
    scratch_load_b32 v5, off, off offset:20
    s_wait_loadcnt 0x0
    v_readlane_b32 s48, v5, 8
    v_readlane_b32 s49, v5, 9
    s_wait_alu 0xf1fe
    s_mov_b32 exec_lo, s50
    s_mov_b32 exec_lo, 1
    s_and_b32 s55, s48, 0x3fff
    s_wait_alu 0xf1fe
    s_or_b32 s55, s55, 2
    s_and_not1_b32 s48, s48, 0x3fff
    s_wait_alu 0xf1fe
    v_mov_b32_e32 v2, s55
    global_wb scope:SCOPE_SYS
    s_wait_loadcnt_dscnt 0x0
    s_wait_storecnt 0x0
    s_wait_kmcnt 0x0
    global_store_b32 v4, v2, s[48:49] offset:20 scope:SCOPE_SYS
s_endpgm
