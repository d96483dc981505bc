"""The names of RDNA's opcodes, by encoding and number. It has more than the executor runs, to refuse those by name.

In a list, a number is that of the next name, and the names after it count on. `old/new` differs between gfx11 and
gfx12, and either side may be empty. `x_{a,b}` stands for `x_a x_b`.
"""

import re
from functools import cache

_ORDERS = "lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt"
_WHOLE_ORDERS = "lt,eq,le,gt,ne,ge"
_LOGIC = "and,or,xor,nand,nor,xnor"

_SOP1 = f"""
    0 {{mov,cmov,brev}}_{{b32,b64}} 8 ctz_i32_{{b32,b64}} clz_i32_{{u32,u64}} cls_i32 cls_i32_i64 sext_i32_{{i8,i16}}
    bitset{{0,1}}_{{b32,b64}} bitreplicate_b64_b32 abs_i32 bcnt{{0,1}}_i32_{{b32,b64}} {{quadmask,wqm,not}}_{{b32,b64}}
    {{{_LOGIC},and_not0,or_not0,and_not1,or_not1}}_saveexec_{{b32,b64}} and_not{{0,1}}_wrexec_{{b32,b64}}
    64 movrel{{s,d}}_{{b32,b64}} movrelsd_2_b32 71 {{getpc,setpc,swappc,rfe}}_b64 76 sendmsg_rtn_{{b32,b64}}
    /barrier_signal /barrier_signal_isfirst /get_barrier_state /barrier_init /barrier_join /alloc_vgpr 88 /sleep_var
    96 {{ceil,floor,trunc,rndne}}_f32 cvt_f32_{{i32,u32}} cvt_{{i32,u32,f16}}_f32 cvt_f32_f16 cvt_hi_f32_f16
    {{ceil,floor,trunc,rndne}}_f16
"""
_SOP2 = f"""
    0 add_u32/add_co_u32 sub_u32/sub_co_u32 add_i32/add_co_i32 sub_i32/sub_co_i32 addc_u32/add_co_ci_u32
    subb_u32/sub_co_ci_u32 absdiff_i32 8 {{lshl,lshr}}_{{b32,b64}} ashr_{{i32,i64}} lshl{{1,2,3,4}}_add_u32
    {{min,max}}_{{i32,u32}} {{{_LOGIC},and_not1,or_not1}}_{{b32,b64}} bfe_{{u32,i32,u64,i64}} bfm_{{b32,b64}} mul_i32
    mul_hi_{{u32,i32}} 48 cselect_{{b32,b64}} pack_{{ll,lh,hh,hl}}_b32_b16
    64 {{add,sub}}_f32 min_f32/min_num_f32 max_f32/max_num_f32 {{mul,fmaak,fmamk,fmac}}_f32 cvt_pk_rtz_f16_f32
    {{add,sub}}_f16 min_f16/min_num_f16 max_f16/max_num_f16 {{mul,fmac}}_f16 /{{minimum,maximum}}_f32
    /{{minimum,maximum}}_f16 /{{add,sub}}_nc_u64 /mul_u64
"""
_SOPC = f"""
    0 cmp_{{eq,lg,gt,ge,lt,le}}_i32 cmp_{{eq,lg,gt,ge,lt,le}}_u32 bitcmp{{0,1}}_b32 bitcmp{{0,1}}_b64 cmp_{{eq,lg}}_u64
    65 cmp_{{{_ORDERS}}}_f32 81 cmp_{{{_ORDERS}}}_f16
"""
_SOPK = """
    0 movk_i32 version cmovk_i32 cmpk_{eq,lg,gt,ge,lt,le}_i32/ cmpk_{eq,lg,gt,ge,lt,le}_u32/ addk_i32/addk_co_i32
    mulk_i32 getreg_b32 setreg_b32 setreg_imm32_b32 call_b64 24 waitcnt_{vscnt,vmcnt,expcnt,lgkmcnt}/
"""
_SOPP = """
    0 nop setkill sethalt sleep set_inst_prefetch_distance/ clause 7 delay_alu waitcnt_depctr/wait_alu waitcnt wait_idle
    wait_event 16 trap round_mode denorm_mode 20 /barrier_{wait,leave} 31 code_end branch
    cbranch_{scc0,scc1,vccz,vccnz,execz,execnz} 48 endpgm endpgm_saved 52 wakeup setprio sendmsg sendmsghalt
    {inc,dec}perflevel ttracedata ttracedata_imm icache_inv barrier/ 64 /wait_{load,store,sample,bvh,exp}cnt
    70 /wait_{ds,km}cnt /wait_{load,store}cnt_dscnt
"""
_SMEM = """
    0 load_{b32,b64,b128,b256,b512} /load_b96 8 buffer_load_b32/load_i8 buffer_load_b64/load_u8
    buffer_load_b128/load_i16 buffer_load_b256/load_u16 buffer_load_b512/ 16 /buffer_load_{b32,b64,b128,b256,b512,b96}
    32 gl1_inv/ dcache_inv 36 /prefetch_{inst,inst_pc_rel,data} /buffer_prefetch_data /prefetch_data_pc_rel
"""
_VOP1 = """
    0 nop mov_b32 readfirstlane_b32 cvt_i32_f64 cvt_f64_i32 cvt_f32_{i32,u32} cvt_{u32,i32}_f32 10 cvt_f16_f32
    cvt_f32_f16 cvt_{nearest,floor}_i32_f32 cvt_off_f32_i4 cvt_f32_f64 cvt_f64_f32 cvt_f32_ubyte{0,1,2,3} cvt_u32_f64
    cvt_f64_u32 {trunc,ceil,rndne,floor}_f64 pipeflush mov_b16 32 {fract,trunc,ceil,rndne,floor,exp}_f32 39 log_f32
    42 rcp_f32 rcp_iflag_f32 46 rsq_f32 rcp_f64 49 rsq_f64 51 sqrt_{f32,f64} {sin,cos}_f32 {not,bfrev}_b32 clz_i32_u32
    ctz_i32_b32 cls_i32 frexp_exp_i32_f64 frexp_mant_f64 fract_f64 frexp_exp_i32_f32 frexp_mant_f32
    66 movrel{d,s,sd}_b32 72 movrelsd_2_b32 80 cvt_f16_{u16,i16} cvt_{u16,i16}_f16 {rcp,sqrt,rsq,log,exp}_f16
    frexp_mant_f16 frexp_exp_i16_f16 {floor,ceil,trunc,rndne,fract,sin,cos}_f16 sat_pk_u8_i16 cvt_norm_{i16,u16}_f16
    swap_{b32,b16} permlane64_b32 swaprel_b32 not_b16 cvt_i32_i16 cvt_u32_u16 /cvt_f32_{fp8,bf8} /cvt_pk_f32_{fp8,bf8}
"""
_VOP2 = """
    1 cndmask_b32 dot2acc_f32_f16/add_f64 {add,sub,subrev}_f32 fmac_dx9_zero_f32/mul_f64 mul_dx9_zero_f32 mul_f32
    {mul,mul_hi}_i32_i24 {mul,mul_hi}_u32_u24 /{min,max}_num_f64 {min,max}_f32/ {min,max}_i32 {min,max}_u32
    /{min,max}_num_f32 24 {lshl,lshr}rev_b32 ashrrev_i32 {and,or,xor,xnor}_b32 /lshlrev_b64 {add,sub,subrev}_co_ci_u32
    37 {add,sub,subrev}_nc_u32 43 {fmac,fmamk,fmaak}_f32 47 cvt_pk_rtz_f16_f32 /{min,max}_num_f16
    {add,sub,subrev,mul,fmac,fmamk,fmaak}_f16 {max,min}_f16/ ldexp_f16 pk_fmac_f16
"""
_COMPARISONS = f"""
    1 {{{_ORDERS}}}_f16 17 {{{_ORDERS}}}_f32 33 {{{_ORDERS}}}_f64 49 {{{_WHOLE_ORDERS}}}_i16 57 {{{_WHOLE_ORDERS}}}_u16
    65 {{{_WHOLE_ORDERS}}}_i32 73 {{{_WHOLE_ORDERS}}}_u32 81 {{{_WHOLE_ORDERS}}}_i64 89 {{{_WHOLE_ORDERS}}}_u64
    125 class_{{f16,f32,f64}}
"""
_VOP3 = """
    521 fma_dx9_zero_f32 mad_i32_i24 mad_u32_u24 cube{id,sc,tc,ma}_f32 bfe_{u32,i32} bfi_b32 fma_{f32,f64} lerp_u8
    align{bit,byte}_b32 mullit_f32 min3_f32/ min3_{i32,u32} max3_f32/ max3_{i32,u32} med3_f32/ med3_{i32,u32}
    sad_{u8,hi_u8,u16,u32} cvt_pk_u8_f32 div_fixup_{f32,f64} /{min3,max3}_num_f32 /{min3,max3}_num_f16
    /{minimum3,maximum3}_f32 /{minimum3,maximum3}_f16 /med3_num_{f32,f16} 567 div_fmas_{f32,f64} msad_u8
    {qsad,mqsad}_pk_u16_u8 573 mqsad_u32_u8 576 xor3_b32 mad_u16 580 perm_b32 xad_u32 lshl_add_u32 add_lshl_u32 fma_f16
    min3_f16/ min3_{i16,u16} max3_f16/ max3_{i16,u16} med3_f16/ med3_{i16,u16} 595 mad_i16 div_fixup_f16 add3_u32
    lshl_or_b32 and_or_b32 or3_b32 mad_u32_u16 mad_i32_i16 permlane{16,x16}_b32 cndmask_b16 {maxmin,minmax}_f32/
    {maxmin,minmax}_f16/ {maxmin,minmax}_u32 {maxmin,minmax}_i32 dot2_f16_f16 dot2_bf16_bf16 /{minmax,maxmin}_num_f32
    /{minmax,maxmin}_num_f16 /{minimummaximum,maximumminimum}_f32 /{minimummaximum,maximumminimum}_f16
    640 /s_{exp,log,rcp,rsq,sqrt}_{f32,f16} 764 div_scale_{f32,f64} mad_u64_u32/mad_co_u64_u32
    mad_i64_i32/mad_co_i64_i32 {add,sub,subrev}_co_u32 {add,sub}_nc_u16 mul_lo_u16 cvt_pk_{i16,u16}_f32
    777 {max,min}_{u16,i16} {add,sub}_nc_i16 /permlane{16,x16}_var_b32 pack_b32_f16 cvt_pk_norm_{i16,u16}_f16
    796 ldexp_f32 bfm_b32 bcnt_u32_b32 mbcnt_{lo,hi}_u32_b32 cvt_pk_norm_{i16,u16}_f32 cvt_pk_u16_u32 cvt_pk_i16_i32
    {sub,add}_nc_i32 {add,mul,min,max}_f64/ ldexp_f64 mul_lo_u32 mul_hi_{u32,i32} trig_preop_f64
    824 {lshl,lshr}rev_b16 ashrrev_i16 828 lshlrev_b64/ lshrrev_b64 ashrrev_i64 833 /{minimum,maximum}_f64
    864 {read,write}lane_b32 {and,or,xor}_b16 /{minimum,maximum}_f32 /{minimum,maximum}_f16 /cvt_{pk,sr}_{fp8,bf8}_f32
"""
_VOP3P = """
    0 pk_mad_i16 pk_mul_lo_u16 pk_{add,sub}_i16 pk_{lshl,lshr}rev_b16 pk_{ashrrev,max,min}_i16
    pk_{mad,add,sub,max,min}_u16 pk_{fma,add,mul}_f16 pk_{min,max}_f16/ dot2_f32_f16 22 dot4_i32_iu8 dot4_u32_u8
    dot8_i32_iu4 dot8_u32_u4 dot2_f32_bf16 /pk_{min_num,max_num,minimum,maximum}_f16 32 fma_mix_f32 fma_mix{lo,hi}_f16
    36 /dot4_f32_{fp8_bf8,bf8_fp8,fp8_fp8,bf8_bf8} 64 wmma_f32_16x16x16_{f16,bf16} wmma_f16_16x16x16_f16
    wmma_bf16_16x16x16_bf16 wmma_i32_16x16x16_{iu8,iu4} /wmma_f32_16x16x16_{fp8,bf8}_{fp8,bf8} /wmma_i32_16x16x32_iu4
    80 /swmmac_f32_16x16x32_{f16,bf16} /swmmac_f16_16x16x32_f16 /swmmac_bf16_16x16x32_bf16
    /swmmac_i32_16x16x32_{iu8,iu4} /swmmac_i32_16x16x64_iu4 /swmmac_f32_16x16x32_{fp8,bf8}_{fp8,bf8}
"""
_VOPD = """
    0 {fmac,fmaak,fmamk,mul,add,sub,subrev,mul_dx9_zero}_f32 {mov,cndmask}_b32 max_f32/max_num_f32 min_f32/min_num_f32
    dot2acc_f32_{f16,bf16} 16 add_nc_u32 lshlrev_b32 and_b32
"""
_DS = """
    0 {add,sub,rsub,inc,dec}_u32 {min,max}_i32 {min,max}_u32 {and,or,xor,mskor,store,store_2addr}_b32
    store_2addr_stride64_b32 cmpstore_b32 cmpstore_f32/ min_f32/min_num_f32 max_f32/max_num_f32 nop add_f32
    30 store_{b8,b16} {add,sub,rsub,inc,dec}_rtn_u32 {min,max}_rtn_i32 {min,max}_rtn_u32
    {and,or,xor,mskor,storexchg,storexchg_2addr,storexchg_2addr_stride64,cmpstore}_rtn_b32 cmpstore_rtn_f32/
    min_rtn_f32/min_num_rtn_f32 max_rtn_f32/max_num_rtn_f32 wrap_rtn_b32/ swizzle_b32
    load_{b32,2addr_b32,2addr_stride64_b32,i8,u8,i16,u16} consume append
    64 {add,sub,rsub,inc,dec}_u64 {min,max}_i64 {min,max}_u64 {and,or,xor,mskor,store,store_2addr}_b64
    store_2addr_stride64_b64 cmpstore_b64 cmpstore_f64/ min_f64/min_num_f64 max_f64/max_num_f64
    96 {add,sub,rsub,inc,dec}_rtn_u64 {min,max}_rtn_i64 {min,max}_rtn_u64
    {and,or,xor,mskor,storexchg,storexchg_2addr,storexchg_2addr_stride64,cmpstore}_rtn_b64 cmpstore_rtn_f64/
    min_rtn_f64/min_num_rtn_f64 max_rtn_f64/max_num_rtn_f64 118 load_{b64,2addr_b64,2addr_stride64_b64} add_rtn_f32
    154 /pk_add_{f16,bf16} 160 store_{b8,b16}_d16_hi load_{u8,i8,u16}_{d16,d16_hi} 170 /pk_add_rtn_{f16,bf16}
    176 {store,load}_addtid_b32 {permute,bpermute}_b32 205 /bpermute_fi_b32 222 store_{b96,b128} 254 load_{b96,b128}
"""
_SCRATCH = """
    16 load_{u8,i8,u16,i16,b32,b64,b96,b128} store_{b8,b16,b32,b64,b96,b128} load_{d16,d16_hi}_{u8,i8,b16}
    store_d16_hi_{b8,b16}
"""
_FLAT = f"""{_SCRATCH}
    51 atomic_{{swap,cmpswap}}_b32 atomic_{{add,sub}}_u32 56 atomic_{{min,max}}_{{i32,u32}} atomic_{{and,or,xor}}_b32
    atomic_{{inc,dec}}_u32 atomic_{{swap,cmpswap}}_b64 atomic_{{add,sub}}_u64 atomic_{{min,max}}_{{i64,u64}}
    atomic_{{and,or,xor}}_b64 atomic_{{inc,dec}}_u64 80 atomic_cmpswap_f32/atomic_cond_sub_u32
    atomic_min_f32/atomic_min_num_f32 atomic_max_f32/atomic_max_num_f32 86 atomic_add_f32 89 /atomic_pk_add_{{f16,bf16}}
"""
_GLOBAL = (
    f"{_FLAT} 40 {{load,store}}_addtid_b32 43 /inv /wb 79 /wbinv 83 /{{load,store}}_block 87 /load_tr_{{b128,b64}}"
)
_IMAGE = """
    0 load load_{mip,pck,pck_sgn,mip_pck,mip_pck_sgn} store store_{mip,pck,mip_pck} atomic_{swap,cmpswap}
    23 get_resinfo msaa_load 27 sample sample_{d,l,b,lz} 47 gather4 gather4_{l,b,lz} 56 get_lod
"""
_BUFFER = """
    16 load_{u8,i8,u16,i16,b32,b64,b96,b128} store_{b8,b16,b32,b64,b96,b128} 43 gl{0,1}_inv/
"""

# Each encoding's lists, with the prefix of their names and what is added to their numbers.
_COMPARE_LISTS = (("v_cmp_", 0, _COMPARISONS), ("v_cmpx_", 128, _COMPARISONS))
_ENCODINGS = {
    "SOP1": [("s_", 0, _SOP1)],
    "SOP2": [("s_", 0, _SOP2)],
    "SOPC": [("s_", 0, _SOPC)],
    "SOPK": [("s_", 0, _SOPK)],
    "SOPP": [("s_", 0, _SOPP)],
    "SMEM": [("s_", 0, _SMEM)],
    "VOP1": [("v_", 0, _VOP1)],
    "VOP2": [("v_", 0, _VOP2)],
    "VOPC": [*_COMPARE_LISTS],
    "VOP3": [*_COMPARE_LISTS, ("v_", 256, _VOP2), ("v_", 384, _VOP1), ("v_", 0, _VOP3)],
    "VOP3P": [("v_", 0, _VOP3P)],
    "VOPD": [("v_dual_", 0, _VOPD)],
    "DS": [("ds_", 0, _DS)],
    "FLAT": [("flat_", 0, _FLAT)],
    "SCRATCH": [("scratch_", 0, _SCRATCH)],
    "GLOBAL": [("global_", 0, _GLOBAL)],
    "IMAGE": [("image_", 0, _IMAGE)],
    "BUFFER": [("buffer_", 0, _BUFFER)],
}


def opcode_name(generation: int, encoding: str, number: int) -> str:
    return opcode_names(generation, encoding).get(number) or f"{encoding} opcode {number}"


@cache
def opcode_names(generation: int, encoding: str) -> dict[int, str]:
    names = {}
    for prefix, first, listed in _ENCODINGS.get(encoding, ()):
        number = first
        for item in expanded(listed):
            if item.isdecimal():
                number = first + int(item)
                continue
            variants = item.split("/")
            if name := variants[0] if generation == 11 else variants[-1]:
                names[number] = prefix + name
            number += 1
    return names


def expanded(listed: str) -> list[str]:
    """The words of a list, with their braces multiplied out."""
    words = []
    for word in listed.split():
        if braces := re.search(r"\{(.*?)\}", word):
            for choice in braces[1].split(","):
                words += expanded(word[: braces.start()] + choice + word[braces.end() :])
        else:
            words.append(word)
    return words
