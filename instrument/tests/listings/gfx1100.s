; The clones of fixtures/rewriter/listed.s for gfx1100. Added code is indented.

exchange: ; 8 VGPRs, 106 SGPRs, 0 private bytes
    ; Entry
    s_load_b512 s[8:23], s[0:1], null
    v_readfirstlane_b32 s35, v0
    v_and_b32_e32 v0, 0x3ff, v0
    s_waitcnt lgkmcnt(0)
    s_mov_b64 s[0:1], s[8:9]
    s_cmp_eq_u64 s[10:11], 0
    s_cbranch_scc1 17
    s_mul_i32 s38, s4, s13
    s_add_u32 s38, s38, s3
    s_mul_i32 s38, s38, s12
    s_add_u32 s38, s38, s2
    s_min_u32 s38, s38, s14
    s_lshr_b32 s12, s38, 5
    s_lshl_b32 s12, s12, 2
    s_load_b32 s39, s[10:11], s12
    s_waitcnt lgkmcnt(0)
    s_bitcmp1_b32 s39, s38
    s_cbranch_scc1 5
    s_mov_b32 s38, 0x34561500
    s_mov_b32 s39, 0x7f12
    s_setpc_b64 s[38:39]
    s_or_saveexec_b32 s26, -1
    v_mbcnt_lo_u32_b32 v6, -1, 0
    v_lshlrev_b32_e32 v6, 2, v6
    s_mov_b32 exec_lo, 1
    v_mov_b32_e32 v3, 0x4f180008
    global_atomic_add_u32 v3, v6, v3, s[18:19] glc
    s_waitcnt vmcnt(0)
    v_and_b32_e32 v4, 0x7fff8, v3
    global_load_b64 v[4:5], v4, s[16:17] glc
    s_waitcnt vmcnt(0)
    v_sub_nc_u32_e32 v4, v3, v4
    v_readfirstlane_b32 s25, v4
    s_cmp_eq_u32 s25, 0
    s_cbranch_scc1 6
    s_sleep 8
    v_mov_b32_e32 v5, 0x80000
    s_cmp_eq_u32 s25, 0x80000
    s_cbranch_scc1 65521
    v_readfirstlane_b32 s25, v5
    s_add_u32 s30, s16, s25
    s_addc_u32 s31, s17, 0
    s_mov_b32 exec_lo, 0x7f
    v_mov_b32_e32 v3, 1
    v_writelane_b32 v3, s15, 2
    v_writelane_b32 v3, s2, 3
    v_writelane_b32 v3, s3, 4
    v_writelane_b32 v3, s4, 5
    v_writelane_b32 v3, s35, 6
    global_store_b32 v6, v3, s[30:31] offset:28
    s_add_u32 s30, s30, 64
    s_mov_b32 exec_lo, s26
v_lshlrev_b32_e32 v1, 2, v0
ds_store_b32 v1, v0
s_waitcnt lgkmcnt(0)
    ; Probe
    s_mov_b32 s26, exec_lo
    global_store_b32 v6, v1, s[30:31] offset:16
    global_store_b32 v6, v0, s[30:31] offset:144
    v_writelane_b32 v3, exec_lo, 1
    v_writelane_b32 v3, 2, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v6, v3, s[30:31]
    s_add_u32 s30, s30, 0x110
    s_mov_b32 exec_lo, s26
s_barrier
s_mov_b32 s2, 4
ds_load_b32 v2, v1
    ; Probe
    s_mov_b32 s26, exec_lo
    global_store_b32 v6, v1, s[30:31] offset:16
    v_writelane_b32 v3, exec_lo, 1
    v_writelane_b32 v3, 3, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v6, v3, s[30:31]
    s_add_u32 s30, s30, 0x90
    s_and_not1_b32 s28, 0x3000, s30
    s_cbranch_scc1 1
    s_call_b64 s[28:29], 18
    s_mov_b32 exec_lo, s26
v_xor_b32_e32 v1, 64, v1
s_sub_u32 s2, s2, 1
s_cmp_lg_u32 s2, 0
s_cbranch_scc1 65513
s_waitcnt lgkmcnt(0)
    ; Exit
    s_mov_b32 exec_lo, 1
    s_and_b32 s25, s30, 0x3fff
    s_add_u32 s25, s25, 2
    s_and_not1_b32 s30, s30, 0x3fff
    v_mov_b32_e32 v3, s25
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v6, v3, s[30:31] offset:16
s_endpgm
    ; Refill
    s_mov_b32 exec_lo, 1
    s_and_b32 s25, s30, 0x3fff
    s_add_u32 s25, s25, 1
    s_and_not1_b32 s30, s30, 0x3fff
    global_load_b64 v[4:5], v6, s[30:31] offset:8 glc
    s_waitcnt vmcnt(0)
    v_mov_b32_e32 v3, 0x4f180008
    global_atomic_add_u32 v3, v[4:5], v3, off glc
    s_waitcnt vmcnt(0)
    global_store_b32 v6, v3, s[30:31] offset:20
    v_mov_b32_e32 v4, s25
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v6, v4, s[30:31] offset:16
    global_load_b64 v[4:5], v6, s[30:31] glc
    s_waitcnt vmcnt(0)
    v_readfirstlane_b32 s30, v4
    v_readfirstlane_b32 s31, v5
    v_and_b32_e32 v4, 0x7fff8, v3
    global_load_b64 v[4:5], v4, s[30:31] glc
    s_waitcnt vmcnt(0)
    v_sub_nc_u32_e32 v4, v3, v4
    v_readfirstlane_b32 s25, v4
    s_cmp_eq_u32 s25, 0
    s_cbranch_scc1 6
    s_sleep 8
    v_mov_b32_e32 v5, 0x80000
    s_cmp_eq_u32 s25, 0x80000
    s_cbranch_scc1 65521
    v_readfirstlane_b32 s25, v5
    s_add_u32 s30, s30, s25
    s_addc_u32 s31, s31, 0
    v_mov_b32_e32 v3, 1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v6, v3, s[30:31] offset:28
    s_add_u32 s30, s30, 32
    s_nop 4
    s_setpc_b64 s[28:29]
    ; Unreachable
    s_trap 2
    s_endpgm

ticketed: ; 8 VGPRs, 106 SGPRs, 0 private bytes
v_mov_b32_e32 v1, 0
ds_add_rtn_u32 v2, v1, v0
s_waitcnt lgkmcnt(0)
    ; Probe
    s_mov_b32 s26, exec_lo
    global_store_b32 v6, v1, s[30:31] offset:16
    global_store_b32 v6, v2, s[30:31] offset:144
    v_writelane_b32 v3, exec_lo, 1
    v_writelane_b32 v3, 2, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v6, v3, s[30:31]
    s_mov_b32 exec_lo, s26
ds_load_b32 v2, v2
s_waitcnt lgkmcnt(0)
    ; Exit
    s_mov_b32 exec_lo, 1
    s_and_b32 s25, s30, 0x3fff
    s_add_u32 s25, s25, 0x112
    s_and_not1_b32 s30, s30, 0x3fff
    v_mov_b32_e32 v3, s25
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v6, v3, s[30:31] offset:16
s_endpgm

reusing: ; 256 VGPRs, 106 SGPRs, 0 private bytes
v_mov_b32_e32 v1, v0
v_mov_b32_e32 v2, v0
; ...
ds_store_b32 v0, v1
s_waitcnt lgkmcnt(0)
    ; Probe
    s_waitcnt_depctr 0x1fe
    s_or_saveexec_b32 s26, -1
    v_mbcnt_lo_u32_b32 v3, -1, 0
    v_lshlrev_b32_e32 v3, 2, v3
    s_mov_b32 exec_lo, s26
    global_store_b32 v3, v0, s[30:31] offset:16
    global_store_b32 v3, v1, s[30:31] offset:144
    v_writelane_b32 v2, exec_lo, 1
    v_writelane_b32 v2, 2, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v3, v2, s[30:31]
    s_mov_b32 exec_lo, s26
s_barrier
ds_load_b32 v1, v0
s_waitcnt lgkmcnt(0)
    ; Probe
    s_waitcnt_depctr 0x1fe
    s_or_saveexec_b32 s26, -1
    v_mbcnt_lo_u32_b32 v3, -1, 0
    v_lshlrev_b32_e32 v3, 2, v3
    s_mov_b32 exec_lo, s26
    global_store_b32 v3, v0, s[30:31] offset:288
    v_writelane_b32 v2, exec_lo, 1
    v_writelane_b32 v2, 3, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v3, v2, s[30:31] offset:272
    s_mov_b32 exec_lo, s26
    ; Exit
    s_waitcnt_depctr 0x1fe
    s_mov_b32 exec_lo, 1
    s_and_b32 s25, s30, 0x3fff
    s_add_u32 s25, s25, 0x1a2
    s_and_not1_b32 s30, s30, 0x3fff
    v_mov_b32_e32 v2, 0
    v_mov_b32_e32 v0, s25
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v2, v0, s[30:31] offset:16
s_endpgm

crowded: ; 256 VGPRs, 106 SGPRs, 24 private bytes
v_movrels_b32_e32 v0, v0
ds_store_b32 v0, v255
s_waitcnt lgkmcnt(0)
    ; Probe
    s_waitcnt_depctr 0x1fe
    scratch_store_b32 off, v1, off offset:16
    s_not_b32 exec_lo, exec_lo
    scratch_store_b32 off, v1, off offset:16
    s_not_b32 exec_lo, exec_lo
    v_writelane_b32 v1, s0, 0
    v_writelane_b32 v1, s1, 1
    v_writelane_b32 v1, s2, 2
    v_writelane_b32 v1, s3, 3
    v_writelane_b32 v1, s4, 4
    v_writelane_b32 v1, s5, 5
    s_or_saveexec_b32 s2, -1
    scratch_store_b32 off, v2, off
    scratch_store_b32 off, v3, off offset:4
    v_mbcnt_lo_u32_b32 v3, -1, 0
    v_lshlrev_b32_e32 v3, 2, v3
    scratch_load_b32 v2, off, off offset:20
    s_waitcnt vmcnt(0)
    v_readlane_b32 s4, v2, 8
    v_readlane_b32 s5, v2, 9
    s_mov_b32 exec_lo, s2
    global_store_b32 v3, v0, s[4:5] offset:16
    global_store_b32 v3, v255, s[4:5] offset:144
    v_writelane_b32 v2, exec_lo, 1
    v_writelane_b32 v2, 2, 0
    s_mov_b32 exec_lo, 3
    global_store_b32 v3, v2, s[4:5]
    s_mov_b32 exec_lo, -1
    scratch_load_b32 v2, off, off
    scratch_load_b32 v3, off, off offset:4
    s_waitcnt vmcnt(0)
    s_mov_b32 exec_lo, s2
    v_readlane_b32 s0, v1, 0
    v_readlane_b32 s1, v1, 1
    v_readlane_b32 s2, v1, 2
    v_readlane_b32 s3, v1, 3
    v_readlane_b32 s4, v1, 4
    v_readlane_b32 s5, v1, 5
    scratch_load_b32 v1, off, off offset:16
    s_waitcnt vmcnt(0)
    s_not_b32 exec_lo, exec_lo
    scratch_load_b32 v1, off, off offset:16
    s_waitcnt vmcnt(0)
    s_not_b32 exec_lo, exec_lo
s_barrier
s_mov_b32 m0, 0
s_movrels_b32 s0, s0
    ; Exit
    s_waitcnt_depctr 0x1fe
    s_mov_b32 exec_lo, -1
    scratch_load_b32 v0, off, off offset:20
    s_waitcnt vmcnt(0)
    v_readlane_b32 s4, v0, 8
    v_readlane_b32 s5, v0, 9
    s_mov_b32 exec_lo, 1
    s_and_b32 s1, s4, 0x3fff
    s_add_u32 s1, s1, 0x112
    s_and_not1_b32 s4, s4, 0x3fff
    v_mov_b32_e32 v1, 0
    v_mov_b32_e32 v0, s1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_waitcnt_vscnt null, 0x0
    global_store_b32 v1, v0, s[4:5] offset:16
s_endpgm
