// Reporting a stage from a body. The cut's header describes each stage, and includes this file.
//
//     SPLICE_STAGE(p8, w0, w1, ...);        the stage's words, as NVIDIA's lane holds them
//     SPLICE_STAGE_ARRAY(p8, words);        the same from an array, vector or struct of exactly that size
//     SPLICE_STAGE_AS(lane, p8, ...);       either one, from a lane that plays NVIDIA's lane `lane`
//     SPLICE_STAGE_ARRAY_AS(lane, p8, words);
//
// The body's `in` must be in scope. Unless an oracle build probes that stage, no argument is evaluated and no code is
// made, but a wrong name or number of words is still an error. splicer/plan/probes/records.py describes what is written.
#ifndef SPLICE_PROBE_H
#define SPLICE_PROBE_H

#include <stdint.h>

namespace splice::probe {

#define SPLICE_PROBE_INLINE __attribute__((device, always_inline)) inline

template <uint32_t Count> struct Words {
  uint32_t at[Count];
};

// A float keeps its bits, and anything narrower than a word is zero-extended.
template <class T> SPLICE_PROBE_INLINE uint32_t word(T value) {
  static_assert(sizeof(T) <= 4, "each argument of a stage is one word: give a 64-bit value as two, low first");
  if constexpr (sizeof(T) == 1) return __builtin_bit_cast(uint8_t, value);
  else if constexpr (sizeof(T) == 2) return __builtin_bit_cast(uint16_t, value);
  else return __builtin_bit_cast(uint32_t, value);
}

template <class... T> SPLICE_PROBE_INLINE Words<sizeof...(T)> listed(T... values) { return {{word(values)...}}; }

template <class T> SPLICE_PROBE_INLINE Words<sizeof(T) / 4> copied(const T &all) {
  static_assert(!__is_pointer(T) && sizeof(T) % 4 == 0, "give the array itself, which must hold whole words");
  Words<sizeof(T) / 4> words;
  __builtin_memcpy(&words, &all, sizeof all);
  return words;
}

SPLICE_PROBE_INLINE uint32_t own_lane() { return __builtin_amdgcn_mbcnt_lo(~0u, 0); }

template <class Stage, uint32_t Count>
SPLICE_PROBE_INLINE void record(const uint32_t *in, uint32_t lane, const Words<Count> &words) {
  typedef uint32_t Quad __attribute__((ext_vector_type(4)));
  typedef __attribute__((address_space(1))) Quad *Place;
  const uint64_t slot = in[Stage::slot_word] | uint64_t(in[Stage::slot_word + 1]) << 32;
  if (slot == 0) return;
  const Place header = Place(slot + Stage::offset + (lane & 31) * Stage::lane_bytes);
  Quad state = *header;
  if (state.z < Stage::visits) {
    const Place visit = header + 1 + state.z * Stage::visit_quads;
#pragma unroll
    for (uint32_t quad = 0; quad < Stage::visit_quads; quad++) {
      Quad four;
#pragma unroll
      for (uint32_t part = 0; part < 4; part++) {
        const uint32_t index = 4 * quad + part - 1;  // the clock comes first, and only the original keeps one
        four[part] = index < Count ? words.at[index] : 0;
        state.w = state.w * Stage::factor + four[part];
        state.w ^= state.w >> Stage::shift;
      }
      visit[quad] = four;
    }
  }
  state.z++;
  *header = state;
}

#undef SPLICE_PROBE_INLINE

}  // namespace splice::probe

#define SPLICE_PROBE(lane, Stage, ...)                                                                                 \
  do {                                                                                                                 \
    static_assert(sizeof(::splice::probe::__VA_ARGS__) / 4 == Stage::words,                                            \
                  "this stage has another number of words; the cut's header lists them");                              \
    if constexpr (Stage::is_probed) ::splice::probe::record<Stage>(in, lane, ::splice::probe::__VA_ARGS__);            \
  } while (0)

#define SPLICE_STAGE(name, ...) SPLICE_PROBE(::splice::probe::own_lane(), splice_stage_##name, listed(__VA_ARGS__))
#define SPLICE_STAGE_AS(lane, name, ...) SPLICE_PROBE(lane, splice_stage_##name, listed(__VA_ARGS__))
#define SPLICE_STAGE_ARRAY(name, all) SPLICE_PROBE(::splice::probe::own_lane(), splice_stage_##name, copied(all))
#define SPLICE_STAGE_ARRAY_AS(lane, name, all) SPLICE_PROBE(lane, splice_stage_##name, copied(all))

#endif
