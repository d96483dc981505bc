// Moving values between lanes. A row is 16 lanes and a bank is 4.

// The lane that a DPP control reads, or -1 if that falls outside the row.
INLINE int dpp_source(u32 control) {
  int lane = this_lane(), row = lane & 16, place = lane & 15, count = control & 15;
  if (control <= 0xff) return (lane & ~3) | (control >> 2 * (lane & 3) & 3);   // quad_perm
  if (control <= 0x10f) return place + count < 16 ? lane + count : -1;         // row_shl
  if (control <= 0x11f) return place >= count ? lane - count : -1;             // row_shr
  if (control <= 0x12f) return row | ((place - count) & 15);                   // row_ror
  if (control == 0x140) return lane ^ 15;                                      // row_mirror
  if (control == 0x141) return lane ^ 7;                                       // row_half_mirror
  if (control >> 4 == 0x15) return row | count;                                // row_share
  if (control >> 4 == 0x16) return lane ^ count;                               // row_xmask
  __builtin_trap();  // wave shifts and row broadcasts, which RDNA does not have
}

// A source that is inactive or outside the row gives 0 with bound_ctrl, and otherwise leaves `old` in place.
INLINE u32 dpp(u32 old, u32 value, u32 control, u32 row_mask, u32 bank_mask, bool bound_ctrl) {
  int source = dpp_source(control);
  u32 fetched = read_lane(value, source);
  u32 banks = (bank_mask & 1 ? 0x000f : 0) | (bank_mask & 2 ? 0x00f0 : 0) | (bank_mask & 4 ? 0x0f00 : 0) |
              (bank_mask & 8 ? 0xf000 : 0);
  u32 written = (row_mask & 1 ? banks : 0) | (row_mask & 2 ? banks << 16 : 0);
  u32 result = bound_ctrl ? (source >= 0 ? fetched : 0) : (source >= 0) & is_active(source) ? fetched : old;
  return (written == ~0u) | (written >> this_lane() & 1) ? result : old;
}

INLINE u32 dpp8(u32 value, u32 selectors) {
  return read_lane(value, (this_lane() & ~7) | (selectors >> 3 * (this_lane() & 7) & 7));
}

// Hardware reads an inactive lane's register as it stands, and the compiler does not say what stands there.
INLINE u32 read_any_lane(u32 value, u32 lane) {
  u32 fetched = read_lane(value, lane), undefined = unset();
  return is_active(lane) ? fetched : undefined;
}

INLINE u32 first_lane() { return __builtin_ctz(active_lanes()); }

// An operand that hardware takes from a scalar register: the compiler fills that from the first active lane.
INLINE u32 scalar(u32 value) { return read_lane(value, first_lane()); }

INLINE u32 permlane(u32 old, u32 value, u32 place, u32 other_row, bool fetch_inactive, bool bound_ctrl) {
  u32 source = ((this_lane() & 16) ^ other_row) | (place & 15);
  if (fetch_inactive) return read_any_lane(value, source);
  u32 fetched = read_lane(value, source);
  return bound_ctrl || is_active(source) ? fetched : old;
}

INLINE u32 permlane_place(u32 low, u32 high) {
  u32 for_low = scalar(low), for_high = scalar(high);
  return (this_lane() & 8 ? for_high : for_low) >> 4 * (this_lane() & 7);
}

// Applies a move of words to a value of any size.
template <class T, class Move> INLINE T by_words(T old, T value, Move move) {
  if constexpr (sizeof(T) == 2) {
    return as<T>(u16(move(as<u16>(old), as<u16>(value))));
  } else if constexpr (sizeof(T) == 4) {
    return as<T>(move(as<u32>(old), as<u32>(value)));
  } else {
    auto olds = as<vec<u32, sizeof(T) / 4>>(old), words = as<vec<u32, sizeof(T) / 4>>(value);
#pragma unroll
    for (u32 i = 0; i < sizeof(T) / 4; i++) words[i] = move(olds[i], words[i]);
    return as<T>(words);
  }
}

#define MOVE(kept, ...) return by_words(kept, moved, [&](u32 old, u32 value) __attribute__((always_inline)) { return __VA_ARGS__; })

#define LANE_SHIMS(suffix, T)                                                                                          \
  SHIM("llvm.amdgcn.update.dpp." suffix, T, T kept, T moved, u32 control, u32 rows, u32 banks, bool bound_ctrl) {      \
    MOVE(kept, dpp(old, value, control, rows, banks, bound_ctrl));                                                     \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.mov.dpp." suffix, T, T moved, u32 control, u32 rows, u32 banks, bool bound_ctrl) {                 \
    MOVE(moved, dpp(unset(), value, control, rows, banks, bound_ctrl));                                                \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.mov.dpp8." suffix, T, T moved, u32 selectors) { MOVE(moved, dpp8(value, selectors)); }             \
  SHIM("llvm.amdgcn.permlane16." suffix, T, T kept, T moved, u32 low, u32 high, bool inactive, bool bound_ctrl) {      \
    MOVE(kept, permlane(old, value, permlane_place(low, high), 0, inactive, bound_ctrl));                              \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.permlanex16." suffix, T, T kept, T moved, u32 low, u32 high, bool inactive, bool bound_ctrl) {     \
    MOVE(kept, permlane(old, value, permlane_place(low, high), 16, inactive, bound_ctrl));                             \
  }                                                                                                                    \
  SHIM("llvm.amdgcn.readlane." suffix, T, T moved, u32 lane) { MOVE(moved, read_any_lane(value, scalar(lane))); }      \
  SHIM("llvm.amdgcn.readfirstlane." suffix, T, T moved) { MOVE(moved, read_lane(value, first_lane())); }               \
  SHIM("llvm.amdgcn.writelane." suffix, T, T moved, u32 lane, T kept) {                                                \
    u32 target = scalar(lane) & 31;                                                                                    \
    MOVE(kept, (value = scalar(value), this_lane() == target ? value : old));                                          \
  }                                                                                                                    \
  SHIM("undefined." suffix, T, void) {                                                                                 \
    T moved = {};                                                                                                      \
    MOVE(moved, unset());                                                                                              \
  }

using short2 = vec<u16, 2>;
using word2 = vec<u32, 2>;
LANE_SHIMS("i32", u32)
LANE_SHIMS("f32", float)
LANE_SHIMS("i16", u16)
LANE_SHIMS("f16", half)
LANE_SHIMS("i64", u64)
LANE_SHIMS("f64", double)
LANE_SHIMS("v2f16", half2)
LANE_SHIMS("v2i16", short2)
LANE_SHIMS("v2i32", word2)
LANE_SHIMS("p0", void *)
LANE_SHIMS("p1", global_pointer)

SHIM("llvm.amdgcn.permlane16.var", u32, u32 old, u32 value, u32 place, bool inactive, bool bound_ctrl) {
  return permlane(old, value, place, 0, inactive, bound_ctrl);
}

SHIM("llvm.amdgcn.permlanex16.var", u32, u32 old, u32 value, u32 place, bool inactive, bool bound_ctrl) {
  return permlane(old, value, place, 16, inactive, bound_ctrl);
}

// The LDS permutes address lanes in bytes, and give 0 for an inactive source.
SHIM("llvm.amdgcn.ds.bpermute", u32, u32 address, u32 value) { return read_lane(value, address >> 2); }

// A lane that none sends to gets 0; of several senders, the highest wins.
OUTLINE u32 scatter(u32 address, u32 value) {
  u32 result = 0;
#pragma nounroll
  for (u32 sender = 0; sender < 32; sender++) {
    u32 receiver = read_lane(address, sender) >> 2 & 31, sent = read_lane(value, sender);
    result = is_active(sender) & (receiver == this_lane()) ? sent : result;
  }
  return result;
}

SHIM("llvm.amdgcn.ds.permute", u32, u32 address, u32 value) { return scatter(address, value); }

INLINE u32 swizzle_source(u32 pattern) {
  u32 lane = this_lane(), mask = pattern & 31, middle = pattern >> 5 & 31;
  if (pattern >= 0xe000) return __builtin_bitreverse32(lane) >> 27 >> __builtin_popcount(mask) | (lane & mask);  // FFT
  if (pattern >= 0xc000) return (lane & mask) | ((pattern & 0x400 ? lane - middle : lane + middle) & ~mask);  // rotate
  if (pattern >= 0x8000) return dpp_source(pattern & 0xff);
  return ((lane & mask) | middle) ^ (pattern >> 10);
}

SHIM("llvm.amdgcn.ds.swizzle", u32, u32 value, u32 pattern) { return read_lane(value, swizzle_source(pattern & 0xffff)); }

SHIM("llvm.amdgcn.ballot.i32", u32, bool vote) { return __nvvm_vote_ballot_sync(active_lanes(), vote); }
SHIM("llvm.amdgcn.ballot.i64", u64, bool vote) { return u32(__nvvm_vote_ballot_sync(active_lanes(), vote)); }
SHIM("llvm.amdgcn.inverse.ballot.i32", bool, u32 mask) { return scalar(mask) >> this_lane() & 1; }

SHIM("llvm.amdgcn.mbcnt.lo", u32, u32 mask, u32 base) {
  return base + (mask == ~0u ? this_lane() : __builtin_popcount(mask & ((1u << this_lane()) - 1)));
}
SHIM("llvm.amdgcn.mbcnt.hi", u32, u32, u32 base) { return base; }
SHIM("llvm.amdgcn.wavefrontsize", u32, void) { return 32; }
