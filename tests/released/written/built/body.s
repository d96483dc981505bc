	.amdgcn_target "amdgcn-amd-amdhsa--gfx1201"
	.amdhsa_code_object_version 5
	.text
	.protected	tiny
	.globl	tiny
	.p2align	8
	.type	tiny,@function
tiny:
	v_mbcnt_lo_u32_b32 v0, -1, 0
	s_load_b128 s[0:3], s[0:1], 0x0
	s_delay_alu instid0(VALU_DEP_1) | instskip(SKIP_3) | instid1(VALU_DEP_4)
	v_lshlrev_b32_e32 v1, 2, v0
	v_lshlrev_b32_e32 v2, 1, v0
	v_lshrrev_b32_e32 v3, 3, v0
	v_bfe_u32 v0, v0, 2, 1
	v_and_b32_e32 v1, 12, v1
	s_delay_alu instid0(VALU_DEP_4) | instskip(NEXT) | instid1(VALU_DEP_4)
	v_and_b32_e32 v2, 16, v2
	v_and_b32_e32 v3, 2, v3
	s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_1)
	v_or3_b32 v1, v2, v3, v1
	v_lshrrev_b32_e32 v2, 1, v1
	v_or_b32_e32 v23, v1, v0
	s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)
	v_mul_u32_u24_e32 v2, 0x60, v2
	v_lshl_or_b32 v3, v0, 3, v2
	v_lshl_or_b32 v2, v0, 2, v2
	s_delay_alu instid0(VALU_DEP_4)
	v_mul_u32_u24_e32 v0, 48, v23
	s_wait_kmcnt 0x0
	global_load_b64 v[12:13], v3, s[0:1] offset:16
	s_clause 0x4
	global_load_b32 v19, v2, s[0:1] offset:56
	global_load_b32 v5, v2, s[0:1] offset:80
	global_load_b32 v7, v2, s[0:1] offset:88
	global_load_b32 v14, v2, s[0:1] offset:40
	global_load_b32 v22, v2, s[0:1] offset:32
	global_load_b64 v[16:17], v3, s[0:1] offset:64
	s_clause 0x2
	global_load_b32 v21, v2, s[0:1] offset:48
	global_load_b32 v20, v2, s[0:1]
	global_load_b32 v18, v2, s[0:1] offset:8
	global_load_b128 v[8:11], v0, s[0:1] offset:32
	s_wait_loadcnt 0xa
	v_mov_b32_e32 v15, v12
	s_wait_loadcnt 0x8
	v_lshrrev_b32_e32 v12, 16, v5
	s_wait_loadcnt 0x7
	v_lshrrev_b32_e32 v1, 16, v7
	s_wait_loadcnt 0x6
	v_cvt_f32_f16_e32 v4, v14
	v_lshrrev_b32_e32 v3, 16, v14
	s_wait_loadcnt 0x5
	v_lshrrev_b32_e32 v14, 16, v22
	v_cvt_f32_f16_e32 v6, v7
	v_cvt_f32_f16_e32 v2, v5
	v_cvt_f32_f16_e32 v0, v22
	v_cvt_f32_f16_e32 v7, v1
	v_cvt_f32_f16_e32 v5, v3
	v_cvt_f32_f16_e32 v3, v12
	v_cvt_f32_f16_e32 v1, v14
	s_wait_loadcnt 0x4
	v_mov_b32_e32 v14, v17
	s_wait_loadcnt 0x2
	s_delay_alu instid0(VALU_DEP_2) | instskip(SKIP_1) | instid1(VALU_DEP_1)
	v_wmma_f32_16x16x16_fp8_fp8 v[0:7], v[15:16], v[20:21], v[0:7]
	s_wait_loadcnt 0x1
	v_wmma_f32_16x16x16_fp8_fp8 v[0:7], v[13:14], v[18:19], v[0:7]
	s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(VALU_DEP_2)
	v_cvt_f16_f32_e32 v1, v1
	v_cvt_f16_f32_e32 v0, v0
	s_delay_alu instid0(VALU_DEP_3) | instskip(NEXT) | instid1(VALU_DEP_4)
	v_cvt_f16_f32_e32 v5, v5
	v_cvt_f16_f32_e32 v4, v4
	v_cvt_f16_f32_e32 v3, v3
	v_cvt_f16_f32_e32 v2, v2
	v_pack_b32_f16 v0, v0, v1
	v_cvt_f16_f32_e32 v7, v7
	v_cvt_f16_f32_e32 v1, v6
	v_pack_b32_f16 v4, v4, v5
	v_pack_b32_f16 v2, v2, v3
	v_mov_b32_e32 v3, v0
	s_delay_alu instid0(VALU_DEP_4) | instskip(NEXT) | instid1(VALU_DEP_2)
	v_pack_b32_f16 v1, v1, v7
	v_mov_b32_dpp v3, v2 row_xmask:4 row_mask:0xf bank_mask:0xa
	v_mov_b32_e32 v5, v4
	v_mov_b32_dpp v2, v0 row_xmask:4 row_mask:0xf bank_mask:0x5
	s_delay_alu instid0(VALU_DEP_3) | instskip(NEXT) | instid1(VALU_DEP_3)
	v_and_b32_e32 v0, 0x7fff7fff, v3
	v_mov_b32_dpp v5, v1 row_xmask:4 row_mask:0xf bank_mask:0xa
	v_mov_b32_dpp v1, v4 row_xmask:4 row_mask:0xf bank_mask:0x5
	s_delay_alu instid0(VALU_DEP_4)
	v_and_b32_e32 v2, 0x7fff7fff, v2
	s_wait_loadcnt 0x0
	v_pk_add_f16 v0, v0, v8
	v_and_b32_e32 v3, 0x7fff7fff, v5
	v_and_b32_e32 v4, 0x7fff7fff, v1
	v_lshlrev_b32_e32 v5, 4, v23
	v_pk_add_f16 v1, v2, v9
	s_delay_alu instid0(VALU_DEP_4) | instskip(NEXT) | instid1(VALU_DEP_4)
	v_pk_add_f16 v2, v3, v10
	v_pk_add_f16 v3, v4, v11
	global_store_b128 v5, v[0:3], s[2:3]
	s_endpgm
	.section	.rodata,"a",@progbits
	.p2align	6, 0x0
	.amdhsa_kernel tiny
		.amdhsa_group_segment_fixed_size 0
		.amdhsa_private_segment_fixed_size 0
		.amdhsa_kernarg_size 24
		.amdhsa_user_sgpr_count 2
		.amdhsa_user_sgpr_dispatch_ptr 0
		.amdhsa_user_sgpr_queue_ptr 0
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_user_sgpr_dispatch_id 0
		.amdhsa_user_sgpr_private_segment_size 0
		.amdhsa_wavefront_size32 1
		.amdhsa_uses_dynamic_stack 0
		.amdhsa_enable_private_segment 0
		.amdhsa_system_sgpr_workgroup_id_x 1
		.amdhsa_system_sgpr_workgroup_id_y 0
		.amdhsa_system_sgpr_workgroup_id_z 0
		.amdhsa_system_sgpr_workgroup_info 0
		.amdhsa_system_vgpr_workitem_id 0
		.amdhsa_next_free_vgpr 24
		.amdhsa_next_free_sgpr 4
		.amdhsa_reserve_vcc 0
		.amdhsa_float_round_mode_32 0
		.amdhsa_float_round_mode_16_64 0
		.amdhsa_float_denorm_mode_32 3
		.amdhsa_float_denorm_mode_16_64 3
		.amdhsa_fp16_overflow 0
		.amdhsa_workgroup_processor_mode 0
		.amdhsa_memory_ordered 1
		.amdhsa_forward_progress 1
		.amdhsa_inst_pref_size 5
		.amdhsa_round_robin_scheduling 0
		.amdhsa_exception_fp_ieee_invalid_op 0
		.amdhsa_exception_fp_denorm_src 0
		.amdhsa_exception_fp_ieee_div_zero 0
		.amdhsa_exception_fp_ieee_overflow 0
		.amdhsa_exception_fp_ieee_underflow 0
		.amdhsa_exception_fp_ieee_inexact 0
		.amdhsa_exception_int_div_zero 0
	.end_amdhsa_kernel
	.text
.Lfunc_end0:
	.size	tiny, .Lfunc_end0-tiny

	.set tiny.num_vgpr, 24
	.set tiny.num_agpr, 0
	.set tiny.numbered_sgpr, 4
	.set tiny.num_named_barrier, 0
	.set tiny.private_seg_size, 0
	.set tiny.uses_vcc, 0
	.set tiny.uses_flat_scratch, 0
	.set tiny.has_dyn_sized_stack, 0
	.set tiny.has_recursion, 0
	.set tiny.has_indirect_call, 0
	.p2alignl 7, 3214868480
	.fill 96, 4, 3214868480
	.section	.AMDGPU.gpr_maximums,"",@progbits
	.set amdgpu.max_num_vgpr, 0
	.set amdgpu.max_num_agpr, 0
	.set amdgpu.max_num_sgpr, 0
	.set amdgpu.max_num_named_barrier, 0
	.text
	.ident	"clang version 19.1.7 (https://github.com/ziglang/zig-bootstrap de1b01a8c1dddf75a560123ac1c2ab182b4830da)"
	.section	".note.GNU-stack","",@progbits
	.amdgpu_metadata
---
amdhsa.kernels:
  - .args:
      - .name:           parameter0
        .offset:         0
        .size:           8
        .value_kind:     by_value
      - .name:           parameter1
        .offset:         8
        .size:           8
        .value_kind:     by_value
      - .name:           parameter2
        .offset:         16
        .size:           8
        .value_kind:     by_value
    .group_segment_fixed_size: 0
    .kernarg_segment_align: 8
    .kernarg_segment_size: 24
    .max_flat_workgroup_size: 32
    .name:           tiny
    .private_segment_fixed_size: 0
    .sgpr_count:     4
    .sgpr_spill_count: 0
    .symbol:         tiny.kd
    .uniform_work_group_size: 1
    .uses_dynamic_stack: false
    .vgpr_count:     24
    .vgpr_spill_count: 0
    .wavefront_size: 32
    .workgroup_processor_mode: 0
amdhsa.target:   amdgcn-amd-amdhsa--gfx1201
amdhsa.version:
  - 1
  - 2
...

	.end_amdgpu_metadata
