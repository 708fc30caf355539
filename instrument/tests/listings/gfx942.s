; The clones of fixtures/rewriter/listed.s for gfx942. Added code is indented.

exchange: ; 8 VGPRs, 40 SGPRs, 0 private bytes
    ; Entry
    s_load_dwordx8 s[12:19], s[0:1], 0x0
    s_load_dwordx4 s[20:23], s[0:1], 0x20
    s_mov_b32 s24, s2
    s_mov_b32 s25, s3
    s_mov_b32 s26, s4
    v_readfirstlane_b32 s27, v0
    v_and_b32_e32 v0, 0x3ff, v0
    s_waitcnt lgkmcnt(0)
    s_mul_i32 s28, s26, s17
    s_add_u32 s28, s28, s25
    s_mul_i32 s28, s28, s16
    s_add_u32 s28, s28, s24
    s_min_u32 s28, s28, s18
    s_lshr_b32 s16, s28, 5
    s_lshl_b32 s16, s16, 2
    s_load_dword s29, s[14:15], s16 offset:0x0
    s_mov_b64 s[0:1], s[12:13]
    s_waitcnt lgkmcnt(0)
    s_bitcmp1_b32 s29, s28
    s_cbranch_scc1 5
    s_mov_b32 s28, 0x34561400
    s_mov_b32 s29, 0x7f12
    s_setpc_b64 s[28:29]
    s_mov_b64 s[4:5], exec
    s_mov_b64 exec, -1
    v_mbcnt_lo_u32_b32 v3, -1, 0
    v_mbcnt_hi_u32_b32 v3, -1, v3
    v_lshlrev_b32_e32 v3, 2, v3
    s_mov_b64 exec, 1
    v_mov_b32_e32 v4, s22
    v_mov_b32_e32 v5, s23
    v_mov_b32_e32 v6, 0x4f180008
    global_atomic_add v6, v[4:5], v6, off sc0
    s_waitcnt vmcnt(0)
    s_mov_b64 s[0:1], s[20:21]
    v_and_b32_e32 v3, 0x7fff8, v6
    s_nop 4
    global_load_dwordx2 v[4:5], v3, s[0:1] sc0 sc1
    s_waitcnt vmcnt(0)
    v_sub_u32_e32 v4, v6, v4
    s_nop 0
    v_readfirstlane_b32 s9, v4
    s_cmp_eq_u32 s9, 0
    s_cbranch_scc1 6
    s_sleep 8
    s_cmp_eq_u32 s9, 0x80000
    s_cbranch_scc1 65524
    v_mov_b32_e32 v5, 0x80000
    s_nop 0
    v_readfirstlane_b32 s9, v5
    s_add_u32 s0, s0, s9
    s_addc_u32 s1, s1, 0
    v_mov_b32_e32 v3, 0
    v_mov_b32_e32 v6, 1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v3, v6, s[0:1] offset:16 sc0 sc1
    s_add_u32 s0, s0, 32
    s_mov_b64 exec, 0xff
    v_mov_b32_e32 v6, 1
    s_mov_b64 s[10:11], src_shared_base
    s_mov_b64 s[28:29], src_private_base
    v_writelane_b32 v6, s19, 1
    v_writelane_b32 v6, s24, 2
    v_writelane_b32 v6, s25, 3
    v_writelane_b32 v6, s26, 4
    v_writelane_b32 v6, s27, 5
    v_writelane_b32 v6, s11, 6
    v_writelane_b32 v6, s29, 7
    global_store_dword v3, v6, s[0:1]
    s_add_u32 s0, s0, 32
    s_mov_b64 exec, s[4:5]
v_lshlrev_b32_e32 v1, 2, v0
ds_write_b32 v1, v0
s_waitcnt lgkmcnt(0)
    ; Probe
    s_mov_b64 s[4:5], exec
    global_store_dword v3, v1, s[0:1] offset:16
    global_store_dword v3, v0, s[0:1] offset:272
    s_mov_b64 exec, 7
    v_mov_b32_e32 v6, 2
    v_writelane_b32 v6, s4, 1
    v_writelane_b32 v6, s5, 2
    global_store_dword v3, v6, s[0:1]
    s_add_u32 s0, s0, 0x210
    s_mov_b64 exec, s[4:5]
s_barrier
s_mov_b32 s2, 4
ds_read_b32 v2, v1
    ; Probe
    s_mov_b64 s[4:5], exec
    global_store_dword v3, v1, s[0:1] offset:16
    s_mov_b64 exec, 7
    v_mov_b32_e32 v6, 3
    v_writelane_b32 v6, s4, 1
    v_writelane_b32 v6, s5, 2
    global_store_dword v3, v6, s[0:1]
    s_add_u32 s0, s0, 0x110
    s_andn2_b32 s6, 0x3000, s0
    s_cbranch_scc1 1
    s_call_b64 s[6:7], 20
    s_mov_b64 exec, s[4:5]
v_xor_b32_e32 v1, 64, v1
s_sub_u32 s2, s2, 1
s_cmp_lg_u32 s2, 0
s_cbranch_scc1 65512
s_waitcnt lgkmcnt(0)
    ; Exit
    s_mov_b64 s[4:5], exec
    s_mov_b64 exec, 1
    s_and_b32 s9, s0, 0x3fff
    s_or_b32 s9, s9, 2
    s_andn2_b32 s0, s0, 0x3fff
    v_mov_b32_e32 v4, s9
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v3, v4, s[0:1] offset:20 sc0 sc1
s_endpgm
    ; Refill
    s_mov_b64 exec, 1
    s_and_b32 s9, s0, 0x3fff
    s_or_b32 s9, s9, 1
    s_andn2_b32 s0, s0, 0x3fff
    global_load_dwordx2 v[4:5], v3, s[0:1] offset:8 sc0 sc1
    s_waitcnt vmcnt(0)
    v_mov_b32_e32 v6, 0x4f180008
    global_atomic_add v6, v[4:5], v6, off sc0
    s_waitcnt vmcnt(0)
    global_store_dword v3, v6, s[0:1] offset:24
    v_mov_b32_e32 v4, s9
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v3, v4, s[0:1] offset:20 sc0 sc1
    global_load_dwordx2 v[4:5], v3, s[0:1] sc0 sc1
    s_waitcnt vmcnt(0)
    v_readfirstlane_b32 s0, v4
    v_readfirstlane_b32 s1, v5
    v_and_b32_e32 v3, 0x7fff8, v6
    s_nop 4
    global_load_dwordx2 v[4:5], v3, s[0:1] sc0 sc1
    s_waitcnt vmcnt(0)
    v_sub_u32_e32 v4, v6, v4
    s_nop 0
    v_readfirstlane_b32 s9, v4
    s_cmp_eq_u32 s9, 0
    s_cbranch_scc1 6
    s_sleep 8
    s_cmp_eq_u32 s9, 0x80000
    s_cbranch_scc1 65524
    v_mov_b32_e32 v5, 0x80000
    s_nop 0
    v_readfirstlane_b32 s9, v5
    s_add_u32 s0, s0, s9
    s_addc_u32 s1, s1, 0
    v_mov_b32_e32 v3, 0
    v_mov_b32_e32 v6, 1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v3, v6, s[0:1] offset:16 sc0 sc1
    s_add_u32 s0, s0, 32
    s_nop 4
    s_setpc_b64 s[6:7]
    ; Unreachable
    s_trap 2
    s_endpgm

ticketed: ; 8 VGPRs, 40 SGPRs, 0 private bytes
v_mov_b32_e32 v1, 0
    ; Probe
    s_mov_b64 s[2:3], exec
    global_store_dword v3, v1, s[0:1] offset:32
    s_mov_b64 exec, 1
    s_mov_b32 s4, 0x1000
    s_mov_b32 s5, 0x7f00
    v_mov_b32_e32 v4, 1
    v_mov_b32_e32 v5, 0
    global_atomic_add_x2 v[4:5], v3, v[4:5], s[4:5] sc0
    s_waitcnt vmcnt(0)
    global_store_dwordx2 v3, v[4:5], s[0:1] offset:12
    s_mov_b64 exec, 6
    v_mov_b32_e32 v6, 2
    v_writelane_b32 v6, s2, 1
    v_writelane_b32 v6, s3, 2
    global_store_dword v3, v6, s[0:1]
    s_mov_b64 exec, s[2:3]
ds_add_rtn_u32 v2, v1, v0
    ; Probe
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_mov_b64 s[2:3], exec
    s_mov_b64 exec, 1
    s_mov_b32 s4, 0x1000
    s_mov_b32 s5, 0x7f00
    v_mov_b32_e32 v4, 1
    v_mov_b32_e32 v5, 0
    global_atomic_add_x2 v[4:5], v3, v[4:5], s[4:5] sc0
    s_waitcnt vmcnt(0)
    global_store_dwordx2 v3, v[4:5], s[0:1] offset:20
    v_mov_b32_e32 v6, 2
    global_store_dword v3, v6, s[0:1]
    s_add_u32 s0, s0, 0x120
    s_mov_b64 exec, s[2:3]
s_waitcnt lgkmcnt(0)
    ; Probe
    s_mov_b64 s[2:3], exec
    global_store_dword v3, v2, s[0:1] offset:16
    s_mov_b64 exec, 7
    v_mov_b32_e32 v6, 3
    v_writelane_b32 v6, s2, 1
    v_writelane_b32 v6, s3, 2
    global_store_dword v3, v6, s[0:1]
    s_add_u32 s0, s0, 0x110
    s_mov_b64 exec, s[2:3]
ds_read_b32 v2, v2
s_waitcnt lgkmcnt(0)
    ; Exit
    s_mov_b64 s[2:3], exec
    s_mov_b64 exec, 1
    s_and_b32 s7, s0, 0x3fff
    s_or_b32 s7, s7, 2
    s_andn2_b32 s0, s0, 0x3fff
    v_mov_b32_e32 v4, s7
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v3, v4, s[0:1] offset:20 sc0 sc1
s_endpgm

crowded: ; 256 VGPRs, 112 SGPRs, 24 private bytes
s_movrels_b32 s0, s0
s_set_gpr_idx_on s0, gpr_idx(SRC0)
v_mov_b32_e32 v0, v0
s_set_gpr_idx_off
ds_write_b32 v0, v255
s_waitcnt lgkmcnt(0)
    ; Probe
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_nop 4
    scratch_store_dword off, v6, off offset:16
    s_not_b64 exec, exec
    scratch_store_dword off, v6, off offset:16
    s_not_b64 exec, exec
    v_writelane_b32 v6, s48, 0
    v_writelane_b32 v6, s49, 1
    v_writelane_b32 v6, s50, 2
    v_writelane_b32 v6, s51, 3
    v_writelane_b32 v6, s52, 4
    v_writelane_b32 v6, s53, 5
    v_writelane_b32 v6, s54, 6
    v_writelane_b32 v6, s55, 7
    s_mov_b64 s[50:51], exec
    s_mov_b64 exec, -1
    scratch_store_dword off, v2, off
    scratch_store_dword off, v3, off offset:4
    scratch_store_dword off, v4, off offset:8
    scratch_store_dword off, v5, off offset:12
    v_mbcnt_lo_u32_b32 v4, -1, 0
    v_mbcnt_hi_u32_b32 v4, -1, v4
    v_lshlrev_b32_e32 v4, 2, v4
    scratch_load_dword v5, off, off offset:20
    s_waitcnt vmcnt(0)
    v_readlane_b32 s48, v5, 8
    v_readlane_b32 s49, v5, 9
    s_mov_b64 exec, s[50:51]
    s_nop 3
    global_store_dword v4, v0, s[48:49] offset:16
    global_store_dword v4, v255, s[48:49] offset:272
    s_mov_b64 exec, 7
    v_mov_b32_e32 v5, 2
    v_writelane_b32 v5, s50, 1
    v_writelane_b32 v5, s51, 2
    global_store_dword v4, v5, s[48:49]
    s_add_u32 s48, s48, 0x210
    s_mov_b64 exec, -1
    v_writelane_b32 v5, s48, 8
    v_writelane_b32 v5, s49, 9
    scratch_store_dword off, v5, off offset:20
    s_nop 0
    scratch_load_dword v2, off, off
    scratch_load_dword v3, off, off offset:4
    scratch_load_dword v4, off, off offset:8
    scratch_load_dword v5, off, off offset:12
    s_waitcnt vmcnt(0)
    s_mov_b64 exec, s[50:51]
    v_readlane_b32 s48, v6, 0
    v_readlane_b32 s49, v6, 1
    v_readlane_b32 s50, v6, 2
    v_readlane_b32 s51, v6, 3
    v_readlane_b32 s52, v6, 4
    v_readlane_b32 s53, v6, 5
    v_readlane_b32 s54, v6, 6
    v_readlane_b32 s55, v6, 7
    scratch_load_dword v6, off, off offset:16
    s_waitcnt vmcnt(0)
    s_not_b64 exec, exec
    scratch_load_dword v6, off, off offset:16
    s_waitcnt vmcnt(0)
    s_not_b64 exec, exec
s_barrier
    ; Exit
    s_waitcnt vmcnt(0) lgkmcnt(0)
    s_nop 4
    scratch_store_dword off, v6, off offset:16
    s_not_b64 exec, exec
    scratch_store_dword off, v6, off offset:16
    s_not_b64 exec, exec
    v_writelane_b32 v6, s48, 0
    v_writelane_b32 v6, s49, 1
    v_writelane_b32 v6, s50, 2
    v_writelane_b32 v6, s51, 3
    v_writelane_b32 v6, s52, 4
    v_writelane_b32 v6, s53, 5
    v_writelane_b32 v6, s54, 6
    v_writelane_b32 v6, s55, 7
    s_mov_b64 s[50:51], exec
    s_mov_b64 exec, -1
    scratch_store_dword off, v2, off
    scratch_store_dword off, v3, off offset:4
    scratch_store_dword off, v4, off offset:8
    scratch_store_dword off, v5, off offset:12
    v_mbcnt_lo_u32_b32 v4, -1, 0
    v_mbcnt_hi_u32_b32 v4, -1, v4
    v_lshlrev_b32_e32 v4, 2, v4
    scratch_load_dword v5, off, off offset:20
    s_waitcnt vmcnt(0)
    v_readlane_b32 s48, v5, 8
    v_readlane_b32 s49, v5, 9
    s_mov_b64 exec, s[50:51]
    s_mov_b64 exec, 1
    s_and_b32 s55, s48, 0x3fff
    s_or_b32 s55, s55, 2
    s_andn2_b32 s48, s48, 0x3fff
    v_mov_b32_e32 v2, s55
    buffer_wbl2 sc0 sc1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    global_store_dword v4, v2, s[48:49] offset:20 sc0 sc1
s_endpgm
